"""The engine beside PyTorch and ONNX Runtime on a GPU, on the `bench` suite.

Each case has a process of its own. All of them export and compile at once; then they
take the card one at a time. Results are kept by case, so that short runs add up to the table.
"""

import argparse
import json
import multiprocessing
import os
import sys
import time
from collections.abc import MutableSequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.synchronize import Event
from pathlib import Path

import onnxruntime
from filelock import FileLock

import perfgate_engine
from benchmarks.models import ROOT, cases_of, prepare, session
from benchmarks.ort_peers import OrtPeers
from benchmarks.rates_report import AUTOTUNED, COMPILED, EAGER, ENGINE, meets_targets, table
from benchmarks.timing import Contender, race
from perfgate.zoo import RecipeSource
from perfgate.zoo.recipes import torch_module

TRANSFORMERS = {"bert-base": "bert", "vit-base": "vit", "distilgpt2": "gpt2"}
"""What ONNX Runtime's offline optimiser calls them."""


def measure(
    case_id: str,
    results: Path,
    autotunes: bool,
    ready: Event,
    turn: Event,
    ceilings: MutableSequence[float],
) -> None:
    import torch

    from benchmarks import peers

    torch.set_num_threads(2)
    (case,) = cases_of("bench", [case_id])
    assert isinstance(case.entry.source, RecipeSource)
    with ThreadPoolExecutor() as background:
        prepared = background.submit(prepare, case)
        module = torch_module(case.entry.source.name)
        path, feeds = prepared.result()
        reference = background.submit(session(path, 2).run, None, feeds)
        ort_peers = OrtPeers(path, feeds, TRANSFORMERS.get(case.entry.name))
        seconds: dict[str, float] = {}

        def wait_for_the_card() -> None:
            seconds[COMPILED] = time.perf_counter() - started
            perfgate_engine.check_device("cuda")
            reference.result()
            ready.set()
            turn.wait()

        network, inputs = peers.on_gpu(module, feeds, case.precision)
        if autotunes:
            tuned = peers.autotuned(network, FileLock(results / "card.lock"))
            tuned(*inputs)
        function, started = peers.compiled(network, wait_for_the_card), time.perf_counter()
        function(*inputs)

    contenders = {COMPILED: peers.captured(function, inputs)}
    torch.cuda.empty_cache()
    mebibytes = {COMPILED: torch.cuda.memory_reserved() / 2**20}
    contenders[EAGER] = peers.captured(*peers.on_gpu(module, feeds, case.precision))
    if autotunes:
        contenders[AUTOTUNED] = peers.captured(tuned, inputs)

    free, started = torch.cuda.mem_get_info()[0], time.perf_counter()
    instance = perfgate_engine.compile(path, target="cuda", precision=case.precision).load(feeds)
    seconds[ENGINE] = time.perf_counter() - started
    mebibytes[ENGINE] = (free - torch.cuda.mem_get_info()[0]) / 2**20
    contenders[ENGINE] = Contender.of(instance)
    providers, left_out = ort_peers.start()
    contenders |= providers

    ms, plan = race(contenders), instance.plan
    if not ceilings[0]:
        ceilings[:] = peers.ceilings()
    least_bytes = plan.weight_bytes + sum(x.nbytes for x in (*feeds.values(), *reference.result()))
    floor_s = max(sum(step.flops for step in plan.steps) / ceilings[0], least_bytes / ceilings[1])
    record = {
        "card": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "onnxruntime": onnxruntime.__version__,
        "left_out": left_out,
        "ms": ms,
        "floor_ms": floor_s * 1e3,
        "error": {name: x.error(reference.result()) for name, x in contenders.items()},
        "compile_seconds": seconds,
        "mebibytes": mebibytes,
        "arena_over_live": plan.arena_bytes / plan.peak_live_bytes,
    }
    (results / f"{case_id}.json").write_text(json.dumps(record, indent=1))
    os._exit(0)  # The next case waits for this one, and torch takes seconds to shut down.


def run(case_ids: list[str], results: Path, autotunes: bool) -> bool:
    context = multiprocessing.get_context("spawn")
    ceilings, workers = context.Array("d", 2), []
    for case_id in case_ids:
        (results / f"{case_id}.json").unlink(missing_ok=True)
        ready, turn = context.Event(), context.Event()
        arguments = (case_id, results, autotunes, ready, turn, ceilings)
        process = context.Process(target=measure, args=arguments)
        process.start()
        workers.append((process, ready, turn))
    for process, ready, _ in workers:
        while process.is_alive() and not ready.wait(0.5):
            pass
    print("All cases are compiled, and now take the card in turn.", file=sys.stderr, flush=True)
    for case_id, (process, _, turn) in zip(case_ids, workers, strict=True):
        print(f"Timing {case_id}", file=sys.stderr, flush=True)
        turn.set()
        process.join()
    return not any(process.exitcode for process, _, _ in workers)


def report(patterns: list[str], results: Path, autotunes: bool) -> bool:
    """Measure these cases, and print the table of all that `results` then holds."""
    finished = run([case.id for case in cases_of("bench", patterns)], results, autotunes)
    paths = {case.id: results / f"{case.id}.json" for case in cases_of("bench", [])}
    records = {key: json.loads(path.read_text()) for key, path in paths.items() if path.exists()}
    if not records:
        return False
    print(table(records))
    return meets_targets(records) and finished


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="globs over names or ids; default: all")
    parser.add_argument("--results", type=Path, default=ROOT / "reports/latest/gpu_rates")
    parser.add_argument("--quick", action="store_true", help="leave out max-autotune")
    arguments = parser.parse_args()
    arguments.results.mkdir(parents=True, exist_ok=True)
    return int(not report(arguments.patterns, arguments.results, not arguments.quick))


if __name__ == "__main__":
    sys.exit(main())
