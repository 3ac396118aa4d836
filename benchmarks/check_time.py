"""How long `check` takes on a GPU: with empty kernel and tuning caches, warm, and for docs only.

python -m benchmarks.check_time [--suite pr] [MODEL ...]

The models are built first, side by side and untimed. References that are not cached yet are
computed during the first check, and count as its time.
"""

import argparse
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks.changed_only import MOST_FOR_DOCS
from benchmarks.models import ROOT, cases_of, entries_of
from benchmarks.scratch_project import check, commit, scratch_project
from benchmarks.timing import meets
from perfgate.records import Report, Verdict
from perfgate.upkeep.lock import cache_in_use
from perfgate.zoo import fetch_model

MOST_COLD_S = 150
MOST_WARM_S = 75


@cache_in_use()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", default="pr")
    parser.add_argument("--target", choices=("cpu", "cuda"), default="cuda")
    parser.add_argument("patterns", nargs="*", metavar="MODEL")
    options = parser.parse_args()
    models = {case.entry.source: case.entry for case in cases_of(options.suite, options.patterns)}
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda entry: fetch_model(entry, ROOT), models.values()))
    with tempfile.TemporaryDirectory() as cache:
        entries = entries_of(options.suite, options.patterns)
        with scratch_project([x | {"options": {"cache_dir": cache}} for x in entries]) as project:
            (project / "README.md").write_text("Docs.\n")
            commit(project, "Docs")
            reports = []

            def seconds(*arguments: str) -> float:
                report, took_s = check(project, "--target", options.target, *arguments)
                reports.append(report)
                print(f"{took_s:.1f} s: {_outline(report)}", flush=True)
                return took_s

            met = [meets("seconds, empty caches", seconds("--no-shortcut"), most=MOST_COLD_S)]
            met += [meets("seconds, warm", full_s := seconds("--no-shortcut"), most=MOST_WARM_S)]
            met += [meets("docs only, over that", seconds() / full_s, most=MOST_FOR_DOCS)]
    return int(not all(met) or any(report.verdict is not Verdict.PASS for report in reports))


def _outline(report: Report) -> str:
    pairs = Counter(row.speed.pairs for row in report.cases)
    changes = [row.speed.change for row in report.cases if row.speed.change is not None]
    span = f"{min(changes, default=0):+.2%} to {max(changes, default=0):+.2%}"
    return f"{report.verdict}, changes from {span}, cases by their pairs {dict(pairs)}"


if __name__ == "__main__":
    sys.exit(main())
