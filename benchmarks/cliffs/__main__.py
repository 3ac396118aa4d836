"""Run architectures from outside the zoo on a GPU, and rank their steps by the time they lose.

Cases export and compile side by side, and take the card one at a time. Exports and results are
kept by case, so that short runs add up to the table.
"""

import argparse
import multiprocessing
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from multiprocessing import forkserver
from pathlib import Path
from unittest.mock import patch

from benchmarks.cliffs.cases import Exported
from benchmarks.cliffs.catalog import CASES, prepare
from benchmarks.cliffs.files import Files
from benchmarks.cliffs.measure import measure
from benchmarks.cliffs.report import meets_targets, tables
from benchmarks.cliffs.results import Result
from benchmarks.models import ROOT


def run(cases: list[Files], with_peer: bool, tuning: str, jobs: int) -> list[str]:
    """Returns the names of those that failed."""
    # Exports share one import of torch. That would start CUDA, which no forked process can use.
    forkserver.set_forkserver_preload(["benchmarks.cliffs.catalog", "torch._dynamo"])
    with patch.dict(os.environ, CUDA_VISIBLE_DEVICES=""):
        forkserver.ensure_running()

    def works(files: Files) -> bool:
        files.result.unlink(missing_ok=True)
        if not (files.is_prepared or _in_process("forkserver", prepare, files)):
            return False
        has_peer = with_peer and isinstance(CASES[files.name], Exported)
        is_timed = _in_process("spawn", measure, files, has_peer, tuning)
        print(f"{files.name} {'is timed' if is_timed else 'failed'}", file=sys.stderr, flush=True)
        return is_timed

    with ThreadPoolExecutor(jobs) as pool:
        return [x.name for x, ok in zip(cases, pool.map(works, cases), strict=True) if not ok]


def _in_process(method: str, function: Callable[..., None], *arguments: object) -> bool:
    process = multiprocessing.get_context(method).Process(target=function, args=arguments)
    process.start()
    process.join()
    return not process.exitcode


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
    files = {name: Files(arguments.results, name) for name in CASES}
    chosen = [files[name] for name in dict.fromkeys(names)]
    failed = run(chosen, not arguments.no_peer, arguments.tuning, arguments.jobs)
    results = {name: Result.load(x.result) for name, x in files.items() if x.result.exists()}
    if results:
        print(tables(results, {name: case.field for name, case in CASES.items()}), end="\n\n")
    if failed:
        print(f"MISSED these cases did not run: {', '.join(failed)}")
    return int(not (results and meets_targets(results)) or bool(failed))


if __name__ == "__main__":
    sys.exit(main())
