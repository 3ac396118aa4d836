"""What `check` measures, and how long it takes, for three kinds of change to the quick suite.

python -m benchmarks.changed_only [--target cuda] [CHANGE ...]
"""

import argparse
import sys

from benchmarks.models import entries_of
from benchmarks.scratch_project import Edit, check, commit, scratch_project
from benchmarks.timing import meets
from perfgate.records import Report, SpeedStatus

MOST_FOR_DOCS = 0.2
POOLING = ("resnet50-opset9", "shufflenet", "squeezenet")
POOL_EDITS = {
    "cpu": Edit("ops/window.py", 'first.copy("K")', 'np.array(first, order="K")'),
    "cuda": Edit("ops/window.py", "place * s + tap * d", "tap * d + place * s"),
}
SLOW_EXECUTOR = {
    "cpu": Edit(
        "cpu/executable.py",
        "    def launch(self) -> None:\n",
        "    def launch(self) -> None:\n        time.sleep(0.02)\n",
    ),
    "cuda": Edit(
        "cuda/executable.py",
        "    def launch(self) -> None:\n",
        "    def launch(self) -> None:\n        time.sleep(0.002)\n",
    ),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=("cpu", "cuda"), default="cpu")
    changes = {"docs": _docs_only, "pooling": _pooling, "executor": _executor}
    parser.add_argument("changes", nargs="*", metavar="CHANGE", help=", ".join(changes))
    options = parser.parse_args()
    if unknown := set(options.changes) - set(changes):
        parser.error(f"{', '.join(unknown)}: choose from {', '.join(changes)}")
    models = entries_of("quick", [])
    results = [changes[name](models, options.target) for name in options.changes or changes]
    return int(not all(results))


def _docs_only(models: list[dict[str, object]], target: str) -> bool:
    with scratch_project(models) as project:
        (project / "README.md").write_text("Docs.\n")
        commit(project, "Docs")
        check(project, "--target", target)  # warms the caches
        short, short_s = check(project, "--target", target)
        full, full_s = check(project, "--target", target, "--no-shortcut")
    print(f"docs only: {short_s:.0f} s, {_pairs(short)}\nin full: {full_s:.0f} s, {_pairs(full)}")
    return meets("docs-only time over a full measurement's", short_s / full_s, most=MOST_FOR_DOCS)


def _pooling(models: list[dict[str, object]], target: str) -> bool:
    report = _after(POOL_EDITS[target], models, target)
    measured = sorted(row.model for row in report.cases if not row.speed.identical)
    print(f"pooling edit: measured in full {', '.join(measured)}; {_pairs(report)}")
    return measured == list(POOLING)


def _executor(models: list[dict[str, object]], target: str) -> bool:
    report = _after(SLOW_EXECUTOR[target], models, target)
    causes = {row.id: row.speed.cause for row in report.cases}
    slower = [row for row in report.cases if row.speed.status is SpeedStatus.SLOWER]
    code = {name for cause in causes.values() if cause for name in cause.changed_code}
    print(f"slow executor: {len(slower)} of {len(causes)} cases are slower; blamed: {code}")
    return len(slower) == len(causes)


def _after(edit: Edit, models: list[dict[str, object]], target: str) -> Report:
    with scratch_project(models) as project:
        edit.apply(project)
        return check(project, "--target", target)[0]


def _pairs(report: Report) -> str:
    return "pairs " + ", ".join(f"{row.model} {row.speed.pairs}" for row in report.cases)


if __name__ == "__main__":
    sys.exit(main())
