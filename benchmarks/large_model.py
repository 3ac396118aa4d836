"""A model of many gigabytes on a GPU: its memory, and `check` with room for both sides or for one.

python -m benchmarks.large_model [--suite NAME] [--model GLOB]
"""

import argparse
import multiprocessing
import resource
import sys
from pathlib import Path

import cupy

import perfgate_engine
from benchmarks.models import cases_of, entries_of, prepare
from benchmarks.scratch_project import check, scratch_project
from benchmarks.timing import meets
from perfgate.records import Verdict
from perfgate_engine.ir.types import Array

HOST_RATIO = 1.5
SIDES_UNDER_THE_CAP = 1.5
GB = 1e9


def load(path: Path, feeds: dict[str, Array], precision: str) -> tuple[int, int]:
    """This process's peak on the host, and the bytes that it leaves free on the card."""
    instance = perfgate_engine.compile(path, "cuda", precision).load(feeds)
    instance.outputs()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024, free_bytes()


def free_bytes() -> int:
    return int(cupy.cuda.runtime.memGetInfo()[0])


def passes(project: Path, *arguments: str, together: bool) -> bool:
    report, seconds = check(project, "--target", "cuda", *arguments)
    (row,), pairs = report.cases, report.runs[0].cases[0].pairs
    interleaved = [pair.interleaved for pair in pairs]
    print(
        f"{report.verdict} in {seconds:.0f} s: {row.speed.status} at {row.speed.rate_head} a "
        f"second, accuracy {row.accuracy.status}, {sum(interleaved)} of {len(pairs)} pairs with "
        "both sides loaded"
    )
    return report.verdict is Verdict.PASS and set(interleaved) == {together}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", default="large")
    parser.add_argument("--model", default="*", help="the first case that matches is taken")
    options = parser.parse_args()
    case = cases_of(options.suite, [options.model])[0]
    path, feeds = prepare(case)
    weights = sum(file.stat().st_size for file in path.parent.iterdir())

    before = free_bytes()
    with multiprocessing.get_context("spawn").Pool(1) as process:
        host, after = process.apply(load, (path, feeds, case.precision))
    side = before - after
    print(f"{case.id}: weights {weights / GB:.1f} GB, host {host / GB:.1f}, card {side / GB:.1f}")
    met = [meets("peak host memory over weights", host / weights, most=HOST_RATIO)]

    with scratch_project(entries_of(options.suite, [case.id])) as project:
        met.append(passes(project, "--no-shortcut", together=True))
        ballast = cupy.cuda.Memory(free_bytes() - int(SIDES_UNDER_THE_CAP * side))
        print(f"with {ballast.size / GB:.1f} GB of the card taken, {free_bytes() / GB:.1f} free:")
        met.append(passes(project, together=False))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
