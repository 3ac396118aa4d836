"""Records the timings of identical code that the verdict's simulations resample.

    python -m benchmarks.record_noise OUT.csv [CASE ...] [--target cuda] [--processes 24]

Every process holds every case: the engine's on a GPU, and ONNX Runtime's on a CPU. A round visits
the processes in random order, for one burst each. tests/bot/judge/noise/README.md has the format.
"""

import argparse
import multiprocessing
import random
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path

import perfgate_engine
from benchmarks.models import cases_of, prepare, session
from perfgate.measure.bursts import runs_in_burst
from perfgate.zoo import Case

CASES = [
    "squeezenet-b1-fp32",
    "shufflenet-b1-fp32",
    "small-encoder-b1-fp32",
    "lstm-b1-fp32",
    "lstm-b64-fp16",
    "resnet50-opset9-b1-fp32",
]


def start(case_ids: Sequence[str], target: str) -> Connection:
    """A process that answers once it has loaded, and then times each burst that it is sent."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    context.Process(target=_serve, args=(theirs, case_ids, target), daemon=True).start()
    return ours


def record(processes: Sequence[Connection], case_id: str, rounds: int) -> Iterator[str]:
    """A line for each process."""

    def burst(process: Connection, runs: int) -> float:
        process.send((case_id, runs))
        return float(process.recv())

    runs = runs_in_burst(min(burst(process, 5) for process in processes))
    bursts: list[list[float]] = [[] for _ in processes]
    for _ in range(rounds):
        for index in random.sample(range(len(processes)), len(processes)):
            bursts[index].append(burst(processes[index], runs))
    for index, own in enumerate(bursts):
        yield f"{case_id},{index},{','.join(f'{ms:.5g}' for ms in own)}\n"


def _serve(pipe: Connection, case_ids: Sequence[str], target: str) -> None:
    loaded = {case.id: _load(case, target) for case in cases_of("nightly", list(case_ids))}
    pipe.send(None)
    while request := pipe.recv():
        case_id, runs = request
        launch, synchronize = loaded[case_id]
        started = time.perf_counter()
        for _ in range(runs):
            launch()
        synchronize()
        pipe.send((time.perf_counter() - started) * 1e3 / runs)


def _load(case: Case, target: str) -> tuple[Callable[[], object], Callable[[], None]]:
    path, feeds = prepare(case)
    if target == "cpu":
        loaded = session(path, threads=1)
        return lambda: loaded.run(None, feeds), lambda: None
    instance = perfgate_engine.compile(path, target, case.precision).load(feeds)
    return instance.launch, instance.synchronize


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("cases", nargs="*", default=CASES, metavar="CASE")
    parser.add_argument("--target", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--processes", type=int, default=24)
    parser.add_argument("--rounds", type=int, default=20)
    options = parser.parse_args()
    processes = []
    for _ in range(options.processes):
        # One at a time, so that the first tunes for all, as the base does in a check.
        processes.append(start(options.cases, options.target))
        processes[-1].recv()
    lines = (line for case in options.cases for line in record(processes, case, options.rounds))
    options.out.write_text("".join(lines))
    for process in processes:
        process.send(None)


if __name__ == "__main__":
    main()
