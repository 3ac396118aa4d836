"""The engine beside PyTorch and ONNX Runtime on a GPU, on the `bench` suite.

Each case has a process of its own. They export and compile side by side, and lock the card to time
anything. Results are kept by case, so that short runs add up to the table. max-autotune takes
minutes for some cases, so each case's result is first written without it.
"""

import argparse
import json
import multiprocessing
import os
import sys
from collections.abc import MutableSequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnxruntime

import perfgate_engine
from benchmarks.card import Card
from benchmarks.models import ROOT, cases_of, prepare, session
from benchmarks.ort_peers import OrtPeers
from benchmarks.rates_report import AUTOTUNED, COMPILED, EAGER, ENGINE, meets_targets, table
from benchmarks.timing import Contender, race
from perfgate.zoo import RecipeSource
from perfgate.zoo.recipes import torch_module

TRANSFORMERS = {"bert-base": "bert", "vit-base": "vit", "distilgpt2": "gpt2"}
"""What ONNX Runtime's offline optimiser calls them."""


def measure(case_id: str, results: Path, autotunes: bool, ceilings: MutableSequence[float]) -> None:
    # Priority belongs to a thread, and is inherited. Only the thread that times keeps its own,
    # so that the other cases' compilers do not hold up its launches.
    timer = ThreadPoolExecutor(1)
    timer.submit(perfgate_engine.check_device, "cuda").result()
    os.nice(19)
    import torch

    from benchmarks import peers

    torch.set_num_threads(2)
    card = Card(results)
    (case,) = cases_of("bench", [case_id])
    assert isinstance(case.entry.source, RecipeSource)
    path, feeds = prepare(case)
    module = torch_module(case.entry.source.name)
    reference = session(path, 2).run(None, feeds)
    ort_peers = OrtPeers(path, feeds, TRANSFORMERS.get(case.entry.name))

    network, inputs = peers.on_gpu(module, feeds, case.precision)
    peers.give_way(card)
    peers.load_libraries()
    card.take()
    network(*inputs)  # cuDNN times its algorithms in this first run, and torch keeps the choices.
    card.give_back()
    function = peers.compiled(network, lambda: None)
    function(*inputs)

    def load() -> perfgate_engine.Instance:
        program = perfgate_engine.compile(path, "cuda", case.precision, before_timing=card.take)
        return program.load(feeds)

    instance = timer.submit(load).result()
    card.take()
    contenders = {ENGINE: Contender.of(instance), COMPILED: peers.captured(function, inputs)}
    contenders[EAGER] = peers.captured(*peers.on_gpu(module, feeds, case.precision))
    providers, left_out = timer.submit(ort_peers.start).result()
    contenders |= providers
    if not ceilings[0]:
        ceilings[:] = timer.submit(peers.ceilings).result()
    plan, steps = instance.plan, timer.submit(instance.profile).result()
    least_bytes = plan.weight_bytes + sum(x.nbytes for x in (*feeds.values(), *reference))
    floor_s = max(sum(step.flops for step in plan.steps) / ceilings[0], least_bytes / ceilings[1])
    record = {
        "card": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "onnxruntime": onnxruntime.__version__,
        "left_out": left_out,
        "floor_ms": floor_s * 1e3,
        "arena_over_live": plan.arena_bytes / plan.peak_live_bytes,
        "steps": [[x.step.description, x.kernel, x.ms] for x in steps],
    }

    def time_all() -> None:
        ms = race(contenders)
        error = {name: x.error(reference) for name, x in contenders.items()}
        card.give_back()
        result = json.dumps(record | {"ms": ms, "error": error}, indent=1)
        (results / f"{case_id}.json").write_text(result)
        print(f"{case_id} is timed with {', '.join(contenders)}", file=sys.stderr, flush=True)

    timer.submit(time_all).result()
    if autotunes:
        tuned = peers.autotuned(network)
        tuned(*inputs)
        card.take()
        contenders[AUTOTUNED] = peers.captured(tuned, inputs)
        timer.submit(time_all).result()
    os._exit(0)  # torch takes seconds to shut down.


def run(case_ids: list[str], results: Path, autotunes: bool) -> bool:
    context = multiprocessing.get_context("spawn")
    ceilings, workers = context.Array("d", 2), []
    for case_id in case_ids:
        (results / f"{case_id}.json").unlink(missing_ok=True)
        arguments = (case_id, results, autotunes, ceilings)
        workers.append(context.Process(target=measure, args=arguments))
        workers[-1].start()
    for process in workers:
        process.join()
    return not any(process.exitcode for process in workers)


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
