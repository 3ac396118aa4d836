"""Run architectures from outside the zoo on a GPU, and rank their steps by the time they lose.

Cases export and compile side by side, and take the card one at a time. Exports and results are
kept by case as soon as they are known, so that short runs add up to the table.
"""

import argparse
import math
import os
import sys
import time
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from benchmarks.cliffs.files import Files
from benchmarks.cliffs.report import meets_targets, row, tables
from benchmarks.cliffs.results import Result
from benchmarks.cliffs.side_by_side import side_by_side
from benchmarks.models import ROOT


def main() -> int:
    start, cores = time.monotonic(), len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["*"], help="globs over names; default: all")
    parser.add_argument("--results", type=Path, default=ROOT / "reports/latest/cliffs")
    parser.add_argument("--no-peer", action="store_true", help="torch.compile takes minutes")
    parser.add_argument("--tuning", choices=["off", "quick", "exhaustive"], default="quick")
    parser.add_argument("--jobs", type=int, default=cores, help="cases at once")
    parser.add_argument("--seconds", type=float, default=math.inf, help="then stop, and report")
    parser.add_argument("--resume", action="store_true", help="leave out the finished cases")
    arguments = parser.parse_args()

    # Otherwise importing would start CUDA, which no forked process can use after that.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    from benchmarks.cliffs.cases import Exported
    from benchmarks.cliffs.catalog import CASES
    from benchmarks.cliffs.measure import measure

    for glob in arguments.cases:
        if not any(fnmatchcase(name, glob) for name in CASES):
            parser.error(f"no case matches {glob!r}; the cases are {', '.join(CASES)}")
    names = {name: None for glob in arguments.cases for name in CASES if fnmatchcase(name, glob)}
    arguments.results.mkdir(parents=True, exist_ok=True)
    files = {name: Files(arguments.results, name) for name in CASES}
    has_peer = {x: isinstance(CASES[x], Exported) and not arguments.no_peer for x in names}
    works = {
        name: partial(measure, files[name], has_peer[name], arguments.tuning)
        for name in names
        if not (arguments.resume and files[name].is_finished(has_peer[name]))
    }
    left = dict.fromkeys(works)
    seconds = arguments.seconds - (time.monotonic() - start)
    for name, has_worked in side_by_side(works, arguments.jobs, seconds):
        outcome = row(Result.load(files[name].result)) if has_worked else ["failed"]
        print(f"{time.monotonic() - start:.0f} s", name, *outcome, sep=" | ", flush=True)
        if has_worked:
            del left[name]

    results = {name: Result.load(x.result) for name, x in files.items() if x.result.exists()}
    if results:
        print("", tables(results, {name: x.field for name, x in CASES.items()}), "", sep="\n")
    if left:
        print(f"MISSED these cases did not finish, and --resume tries again: {', '.join(left)}")
    return int(not (results and meets_targets(results)) or bool(left))


if __name__ == "__main__":
    sys.exit(main())
