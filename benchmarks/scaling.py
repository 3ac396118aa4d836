"""Large models, without a GPU: compile time against node count, and memory while loading."""

import multiprocessing
import resource
import sys
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import perfgate_engine
from benchmarks.models import cases_of, prepare
from benchmarks.timing import meets
from perfgate_engine.ir.types import Array

SMALL, LARGE, TIME_RATIO = 5_000, 50_000, 12
MEMORY_RATIO = 1.5
WIDTH = 16


def residual_chain(count: int) -> onnx.ModelProto:
    rng, nodes, weights = np.random.default_rng(0), [], []
    for n in range(count // 5):
        weights += [
            numpy_helper.from_array(rng.standard_normal(shape, np.float32), f"{name}{n}")
            for name, shape in (("w", (WIDTH, WIDTH)), ("b", (WIDTH,)))
        ]
        nodes += [
            helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"p{n}"]),
            helper.make_node("Add", [f"p{n}", f"b{n}"], [f"q{n}"]),
            helper.make_node("Tanh", [f"q{n}"], [f"r{n}"]),
            helper.make_node("Add", [f"r{n}", f"x{n}"], [f"s{n}"]),
            helper.make_node("Softmax", [f"s{n}"], [f"x{n + 1}"]),
        ]
    x, y = (helper.make_tensor_value_info(f"x{n}", 1, (4, WIDTH)) for n in (0, count // 5))
    graph = helper.make_graph(nodes, "chain", [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])


def compile_seconds(model: onnx.ModelProto) -> float:
    """Each size is timed for as long, since only a short run can dodge the host's other work."""
    repeats = LARGE // len(model.graph.node)
    start = time.process_time()
    for _ in range(repeats):
        perfgate_engine.dry_run(model, "cuda", "fp16")
    return (time.process_time() - start) / repeats


def peak_bytes_of_loading(path: Path, feeds: dict[str, Array], precision: str) -> int:
    perfgate_engine.compile(path, precision=precision).run(feeds)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def main() -> int:
    small, large = residual_chain(SMALL), residual_chain(LARGE)
    times = np.min([[compile_seconds(small), compile_seconds(large)] for _ in range(3)], axis=0)
    print(f"{SMALL} nodes: {times[0]:.2f} s; {LARGE} nodes: {times[1]:.2f} s")
    met = [meets("compile time, large over small", times[1] / times[0], most=TIME_RATIO)]

    (case,) = cases_of("nightly", ["tinyllama-step-b1-*"])
    path, feeds = prepare(case)
    with multiprocessing.get_context("spawn").Pool(1) as process:
        peak = process.apply(peak_bytes_of_loading, (path, feeds, case.precision))
    weights = sum(file.stat().st_size for file in path.parent.iterdir())
    met.append(meets(f"{case.id}, peak memory over weights", peak / weights, most=MEMORY_RATIO))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
