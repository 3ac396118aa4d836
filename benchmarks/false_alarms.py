"""Does `check` cry wolf, and does it hear a real one? Run it on a GPU that is otherwise idle.

It checks the same code against itself many times, with the fingerprint shortcut off, and then an
engine that was made 4% slower.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

from benchmarks.models import entries_of
from benchmarks.scratch_project import ENGINE, check, scratch_project
from perfgate.records import Report, SpeedStatus, Verdict

MODELS = ["squeezenet", "shufflenet", "lstm", "small-encoder"]

SLOWDOWN = """

import time

_started = []


def _launch(self, launch=Instance.launch):
    _started[:] = _started or [time.perf_counter()]
    launch(self)


def _synchronize(self, synchronize=Instance.synchronize):
    synchronize(self)
    now = time.perf_counter()
    end = now + (now - _started.pop()) / 24 if _started else now
    while time.perf_counter() < end:
        pass


Instance.launch, Instance.synchronize = _launch, _synchronize
"""
"""Any number of runs take 25/24 of their time: a rate that is 4% lower."""


def check_aloud(project: Path, target: str) -> Report:
    report, seconds = check(project, "--target", target, "--no-shortcut")
    speeds = (row.speed for row in report.cases)
    rows = (f"{each.status} {each.change or 0:+.2%} ({each.pairs} pairs)" for each in speeds)
    print(f"{report.verdict} in {seconds:.0f} s: {', '.join(rows)}", flush=True)
    return report


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--target", default="cuda")
    options = parser.parse_args()
    with scratch_project(entries_of("quick", MODELS)) as project:
        clean = Counter(check_aloud(project, options.target).verdict for _ in range(options.runs))
        with (project / ENGINE / "__init__.py").open("a") as engine:
            engine.write(SLOWDOWN)
        planted = check_aloud(project, options.target)
    caught = sum(row.speed.status is SpeedStatus.SLOWER for row in planted.cases)
    print("same code:", ", ".join(f"{count} {verdict}" for verdict, count in clean.items()))
    print(f"4% slower: caught in {caught} of {len(MODELS)} cases")
    return int(clean[Verdict.FAIL] > 0 or caught < len(MODELS))


if __name__ == "__main__":
    sys.exit(main())
