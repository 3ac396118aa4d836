"""Does `check` cry wolf, and does it hear a faint one? Run it on a GPU that is otherwise idle.

It checks a change to a README many times, with the fingerprint shortcut off, and then an engine
that was made 1.5% slower in every case. None of the first may be red, and the last must be.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

from benchmarks.models import entries_of
from benchmarks.scratch_project import Addition, check, commit, scratch_project
from perfgate.records import Report, SpeedStatus, Verdict
from perfgate.render import overall

# The fewest cases that make a suite, of the models that load soonest.
BATCHES = {"squeezenet": [1, 8], "lstm": [1], "small-encoder": [1, 8]}

SLOWDOWN = """
import time

_started = []


def _launch(self, launch=Instance.launch):
    _started[:] = _started or [time.perf_counter()]
    launch(self)


def _synchronize(self, synchronize=Instance.synchronize):
    synchronize(self)
    now = time.perf_counter()
    end = now + (now - _started.pop()) * {drop} / (1 - {drop}) if _started else now
    while time.perf_counter() < end:
        pass


Instance.launch, Instance.synchronize = _launch, _synchronize"""
"""Any number of runs have a rate that is lower by the share `drop`."""


def check_aloud(project: Path, target: str) -> Report:
    report, seconds = check(project, "--target", target, "--no-shortcut")
    speeds = (row.speed for row in report.cases)
    rows = (f"{each.status} {each.change or 0:+.2%} ({each.pairs} pairs)" for each in speeds)
    print(f"{report.verdict} in {seconds:.0f} s.", *overall.lines(report), ", ".join(rows))
    sys.stdout.flush()
    return report


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--drop", type=float, default=0.015, help="0 plants none.")
    parser.add_argument("--target", default="cuda")
    options = parser.parse_args()
    # Tuning and references would take longer than the timing that is under test.
    keys = {"precision": "fp16", "accuracy": False, "options": {"tuning": "off"}}
    entries = entries_of("quick", list(BATCHES))
    models = [each | keys | {"batch": BATCHES[str(each["name"])]} for each in entries]
    with scratch_project(models) as project:
        (project / "README.md").write_text("Nothing that runs has changed.\n")
        commit(project, "Add a README")
        clean = Counter(check_aloud(project, options.target).verdict for _ in range(options.runs))
        print("same code:", ", ".join(f"{count} {verdict}" for verdict, count in clean.items()))
        if not options.drop:
            return int(clean[Verdict.FAIL] > 0)
        Addition("__init__.py", SLOWDOWN.format(drop=options.drop)).apply(project)
        whole = check_aloud(project, options.target).overall
    is_caught = whole is not None and whole.status is SpeedStatus.SLOWER
    print(f"{options.drop:.1%} slower: {'caught' if is_caught else 'MISSED'}")
    return int(clean[Verdict.FAIL] > 0 or not is_caught)


if __name__ == "__main__":
    sys.exit(main())
