"""How many proved faults get past the gate, and how many harmless changes does it stop?

    python -m benchmarks.escapes [--only PATTERN] [--jobs N] [--perfgate PATH] [--quick] [--resume]

Exits with 1 if a target is missed, and with 2 if a change could not be planted, proved or checked.
docs/escapes.md has the method.
"""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from benchmarks.escapes.change import Change
from benchmarks.escapes.checking import Gate, examine
from benchmarks.escapes.clean_check import time_clean_checks
from benchmarks.escapes.jobs import Jobs
from benchmarks.escapes.kinds import CHANGES
from benchmarks.escapes.planting import CACHE, Planted, current_folder, make_repository, plant
from benchmarks.escapes.proof import Prover
from benchmarks.escapes.results import Result, measures, read_results, record, table, time_measure
from benchmarks.escapes.symptoms import Difference

CLEAN_CHECK = "clean-check"
RELEASE = "d96946e"

Proved = tuple[Planted, Difference]


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(arguments)
    changes = [change for change in CHANGES if _is_chosen(change.id, options.only)]
    if options.list:
        for change in changes:
            print(change.id, change.deserves, change.symptom.name, change.like or "", sep="\t")
        return 0
    jobs = Jobs(options.jobs)
    proved = _prove(changes, jobs) if changes else []
    rows = []
    if proved and not options.prove_only:
        results = _check(proved, jobs, options)
        rows += measures(results)
        for miss in (result for result in results if result.is_miss):
            print(f"{miss.id} deserves {miss.deserves}, and got {miss.verdict}. {miss.reason}")
            print(f"    {options.out / miss.id}")
    if _is_chosen(CLEAN_CHECK, options.only) and not options.prove_only:
        cache = CACHE / CLEAN_CHECK
        with jobs.noting_errors(CLEAN_CHECK):
            seconds = time_clean_checks(options.perfgate, options.against, cache)
            rows.append(time_measure(options.against, *seconds))
    if rows:
        print(table(rows))
    for name, error in jobs.errors.items():
        print(f"ERROR {name}: {error}")
    return 2 if jobs.errors else int(not all(row.is_met for row in rows))


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--only", action="append", metavar="PATTERN", help="A glob or a part of ids; repeatable.")
    add("--jobs", type=int, default=2, metavar="N", help="Checks at a time, on cores apart.")
    add("--perfgate", metavar="PATH", help="The program to examine, if not this checkout's.")
    add("--against", default=RELEASE, metavar="COMMIT", help=f"For the time of `{CLEAN_CHECK}`.")
    add("--out", type=Path, default=Path("reports/escapes"), metavar="DIR", help="For results.")
    add("--resume", action="store_true", help="Skip the changes that have a result there.")
    add("--quick", action="store_true", help="Skip timing where the outputs settle a fault.")
    add("--prove-only", action="store_true", help="Plant and prove, without any check.")
    add("--list", action="store_true", help="Print the changes.")
    options = parser.parse_args(arguments)
    ids = [CLEAN_CHECK, *(change.id for change in CHANGES)]
    for pattern in options.only or ():
        if not any(_is_chosen(each, [pattern]) for each in ids):
            parser.error(f"nothing matches {pattern!r}; --list prints the ids")
    if not 0 < options.jobs <= len(os.sched_getaffinity(0)):
        parser.error("--jobs must be between 1 and the number of cores")
    if options.perfgate is None:
        options.perfgate = [sys.executable, "-m", "perfgate"]
    elif program := shutil.which(options.perfgate):
        options.perfgate = [str(Path(program).absolute())]
    else:
        parser.error(f"{options.perfgate} is not a program")
    options.out = options.out.absolute()
    return options


def _is_chosen(name: str, patterns: Sequence[str] | None) -> bool:
    return not patterns or any(each in name or fnmatchcase(name, each) for each in patterns)


def _prove(changes: Sequence[Change], jobs: Jobs) -> list[Proved]:
    folder, prover = current_folder(CACHE / "repositories"), Prover(CACHE / "proofs")
    repositories = {change.repository.id: change.repository for change in changes}
    origins = dict(jobs.run(lambda each: make_repository(each, folder), repositories))

    def prove(change: Change) -> Proved:
        planted = plant(change, origins[change.repository.id])
        return planted, prover.prove(planted)

    plantable = {change.id: change for change in changes if change.repository.id in origins}
    proved = dict(jobs.run(prove, plantable))
    print(f"{len(proved)} of {len(changes)} changes are proved", file=sys.stderr)
    return [proved[name] for name in plantable if name in proved]


def _check(proved: Sequence[Proved], jobs: Jobs, options: argparse.Namespace) -> list[Result]:
    options.out.mkdir(parents=True, exist_ok=True)
    file = options.out / "results.jsonl"
    earlier = read_results(file) if options.resume else {}
    results, waiting = [], {}
    for planted, proof in proved:
        kept = earlier.get(planted.change.id)
        same = planted.trees, planted.change.deserves, " ".join(options.perfgate)
        is_current = kept and (kept.trees, kept.deserves, kept.perfgate) == same
        if kept and is_current and (options.quick or not kept.is_untimed):
            results.append(kept)
        else:
            waiting[planted.change.id] = planted, proof
    with tempfile.TemporaryDirectory(prefix="perfgate-escapes-") as cache:
        gate = Gate(options.perfgate, Path(cache))
        check = partial(examine, gate, out=options.out, quick=options.quick)
        for name, result in jobs.run(lambda each: check(*each), waiting):
            record(file, result)
            results.append(result)
            outcome = f"{'MISS' if result.is_miss else 'ok':4} {result.verdict:6}"
            progress = f"{len(results)}/{len(proved)} {outcome} {name} ({result.seconds} s)"
            print(progress, file=sys.stderr)
    return sorted(results, key=lambda result: result.id)


if __name__ == "__main__":
    sys.exit(main())
