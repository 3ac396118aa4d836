"""Records the timings of identical code that the verdict's simulations resample.

    python -m benchmarks.record_noise OUT.csv [CASE ...] [--target cuda] [--seconds 60]

Every process holds every case: the engine's on a GPU, and ONNX Runtime's on a CPU. A round visits
the processes in random order, for one burst each. tests/bot/judge/noise/README.md has the format.
With `--seconds`, the cases share what starting leaves of that time, and may get fewer rounds.
"""

import argparse
import fcntl
import math
import multiprocessing
import random
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import perfgate_engine
from benchmarks.models import cases_of, prepare, session
from perfgate.measure.bursts import MIN_BURSTS, runs_in_burst
from perfgate.zoo import Case

CASES = [
    "squeezenet-b1-fp32",
    "shufflenet-b1-fp32",
    "small-encoder-b1-fp32",
    "lstm-b1-fp32",
    "resnet50-opset9-b1-fp32",
]


def start(count: int, case_ids: Sequence[str], target: str, lock: str) -> list[Connection]:
    """Processes that have loaded all cases, side by side. One tunes each case for the others."""
    context = multiprocessing.get_context("spawn")
    pipes = [context.Pipe() for _ in range(count)]
    for _, theirs in pipes:
        context.Process(target=_serve, args=(theirs, target, lock), daemon=True).start()
        theirs.close()
    processes = [ours for ours, _ in pipes]
    for shares in ([case_ids[n::count] for n in range(count)], [case_ids] * count):
        for process, share in zip(processes, shares, strict=True):
            process.send((share, 0))
        for process in processes:
            process.recv()
    return processes


def record(
    processes: Sequence[Connection], case_id: str, rounds: int, until: float
) -> Iterator[str]:
    """A line for each process."""

    def burst(process: Connection, runs: int) -> float:
        process.send(([case_id], runs))
        return float(process.recv())

    first_ms = min(burst(process, 1) for process in processes)
    runs = runs_in_burst(min(burst(process, runs_in_burst(first_ms)) for process in processes))
    bursts: list[list[float]] = [[] for _ in processes]
    while len(bursts[0]) < (rounds if time.monotonic() < until else min(rounds, MIN_BURSTS)):
        for index in random.sample(range(len(processes)), len(processes)):
            bursts[index].append(burst(processes[index], runs))
    print(f"{case_id}: {len(bursts[0])} rounds of {len(processes)} processes", flush=True)
    for index, own in enumerate(bursts):
        yield f"{case_id},{index},{','.join(f'{ms:.5g}' for ms in own)}\n"


def _serve(pipe: Connection, target: str, lock: str) -> None:
    """A request names cases to load, or one to time for so many runs."""
    perfgate_engine.check_device(target)
    cases, loaded = {case.id: case for case in cases_of("nightly", [])}, {}
    while request := pipe.recv():
        case_ids, runs = request
        loaded |= {x: _load(cases[x], target, lock) for x in case_ids if x not in loaded}
        if not runs:
            pipe.send(None)
            continue
        launch, synchronize = loaded[case_ids[0]]
        started = time.perf_counter()
        for _ in range(runs):
            launch()
        synchronize()
        pipe.send((time.perf_counter() - started) * 1e3 / runs)


def _load(case: Case, target: str, lock: str) -> tuple[Callable[[], object], Callable[[], None]]:
    """As in a check, processes load together, but have the card alone to tune."""
    path, feeds = prepare(case)
    if target == "cpu":
        loaded = session(path, threads=1)
        return lambda: loaded.run(None, feeds), lambda: None
    with Path(lock).open() as card:
        alone = partial(fcntl.flock, card, fcntl.LOCK_EX)
        shapes = {name: feed.shape for name, feed in feeds.items()}
        program = perfgate_engine.compile(
            path, target, case.precision, shapes=shapes, before_timing=alone
        )
        program.prepare(threads=4)
        fcntl.flock(card, fcntl.LOCK_SH)
        instance = program.load(feeds)
    return instance.launch, instance.synchronize


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("cases", nargs="*", default=CASES, metavar="CASE")
    parser.add_argument("--target", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--processes", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--seconds", type=float, default=math.inf)
    options = parser.parse_args()
    end = time.monotonic() + options.seconds
    case_ids = [case.id for case in cases_of("nightly", options.cases)]
    with tempfile.NamedTemporaryFile() as lock:
        processes = start(options.processes, case_ids, options.target, lock.name)
    with options.out.open("w", buffering=1) as out:
        for done, case_id in enumerate(case_ids):
            share_s = (end - time.monotonic()) / (len(case_ids) - done)
            out.writelines(record(processes, case_id, options.rounds, time.monotonic() + share_s))
    for process in processes:
        process.send(None)


if __name__ == "__main__":
    main()
