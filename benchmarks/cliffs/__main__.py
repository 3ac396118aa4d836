"""Run architectures from outside the zoo on a GPU, and rank their steps by the time they lose.

Cases export and compile side by side, and take the card one at a time. Exports and results are
kept by case, so that short runs add up to the table.
"""

import argparse
import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks.cliffs import measure
from benchmarks.cliffs.catalog import CASES
from benchmarks.cliffs.report import meets_targets, tables
from benchmarks.cliffs.results import Result
from benchmarks.models import ROOT


def run(names: list[str], settings: measure.Settings, jobs: int) -> list[str]:
    """Returns the cases that failed."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([measure.__name__, "onnxscript.optimizer", "torch._dynamo"])

    def fails(name: str) -> bool:
        (settings.folder / f"{name}.json").unlink(missing_ok=True)
        process = context.Process(target=measure.measure, args=(name, settings), name=name)
        process.start()
        process.join()
        print(f"{name} {'failed' if process.exitcode else 'is timed'}", file=sys.stderr, flush=True)
        return bool(process.exitcode)

    with ThreadPoolExecutor(jobs) as pool:
        return [name for name, failed in zip(names, pool.map(fails, names), strict=True) if failed]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["*"], help="globs over names; default: all")
    parser.add_argument("--results", type=Path, default=ROOT / "reports/latest/cliffs")
    parser.add_argument("--no-peer", action="store_true", help="torch.compile takes minutes")
    parser.add_argument("--tuning", choices=["off", "quick", "exhaustive"], default="quick")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="cases at once")
    arguments = parser.parse_args()
    for glob in arguments.cases:
        if not any(fnmatchcase(name, glob) for name in CASES):
            parser.error(f"no case matches {glob!r}; the cases are {', '.join(CASES)}")
    names = [name for glob in arguments.cases for name in CASES if fnmatchcase(name, glob)]

    arguments.results.mkdir(parents=True, exist_ok=True)
    settings = measure.Settings(arguments.results, not arguments.no_peer, arguments.tuning)
    failed = run(list(dict.fromkeys(names)), settings, arguments.jobs)
    paths = {name: arguments.results / f"{name}.json" for name in CASES}
    results = {name: Result.load(path) for name, path in paths.items() if path.exists()}
    if results:
        print(tables(results), end="\n\n")
    if failed:
        print(f"MISSED these cases did not run: {', '.join(failed)}")
    return int(not (results and meets_targets(results)) or bool(failed))


if __name__ == "__main__":
    sys.exit(main())
