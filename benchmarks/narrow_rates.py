"""Quantised models on a GPU: their rates beside a peer, their errors, and their weights' size."""

import multiprocessing
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import perfgate_engine
from benchmarks.models import ROOT, prepare
from benchmarks.timing import Contender, meets, race
from perfgate.judge.rules import L2_LIMITS, QUANTISED_LIMITS
from perfgate.records import Quantisation
from perfgate.zoo import Precision, find_case
from perfgate.zoo.recipes.int4_products import int4_product
from perfgate.zoo.recipes.streaming_builder import StreamingBuilder
from perfgate_engine.ir.types import Array

WEIGHTS_OVER_FILE = 1.15
PRODUCTS, WIDTH, BLOCK = 16, 4096, 128
INT4_PRODUCTS = "int4-products"
TORCH_INT4 = "torch's int4 kernel"
REFERENCE_THREADS = 4

FP16_LIMIT = L2_LIMITS[Precision.FP16]
STATIC_LIMIT = QUANTISED_LIMITS[Quantisation.STATIC][0]
DYNAMIC_LIMIT = QUANTISED_LIMITS[Quantisation.DYNAMIC][0]


@dataclass(frozen=True)
class Row:
    peer: str
    """A model of the zoo, which the engine runs in fp16, or else torch's kernel."""
    batch: int
    least: float
    error_limit: float
    """The gate's, unless the zoo gives the model its own."""


ROWS = {
    "resnet50-int8": Row("resnet50", 64, 1.3, STATIC_LIMIT),
    "bert-base-int8": Row("bert-base", 64, 1.25, STATIC_LIMIT),
    "bert-base-fp8": Row("bert-base", 64, 1.25, STATIC_LIMIT),
    "bert-base-dynamic-int8": Row("bert-base", 64, 0.8, DYNAMIC_LIMIT),
    INT4_PRODUCTS: Row(TORCH_INT4, 1, 1.1, FP16_LIMIT),
    "tinyllama-step-int4": Row("tinyllama-step", 1, 1.5, FP16_LIMIT),
}


@dataclass(frozen=True)
class Subject:
    path: Path
    feeds: dict[str, Array]
    reference: list[Array]
    tolerance: float | None

    @property
    def file_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.path.parent.glob(f"{self.path.name}*"))


def measure(names: Sequence[str], rounds: int, target: str = "cuda") -> bool:
    """Models and references are made side by side on the host, and all before any timing."""
    wanted = {name: ROWS[name].batch for name in names}
    wanted |= {ROWS[name].peer: ROWS[name].batch for name in names if name != INT4_PRODUCTS}
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
            made = pool.map(_subject, wanted, wanted.values(), [Path(folder)] * len(wanted))
            subjects = dict(zip(wanted, made, strict=True))

        def load(name: str) -> perfgate_engine.Instance:
            subject = subjects[name]
            return perfgate_engine.compile(subject.path, target, "fp16").load(subject.feeds)

        met = [_measure_row(name, subjects, load, rounds) for name in names]
    return all(met)


def _measure_row(
    name: str,
    subjects: dict[str, Subject],
    load: Callable[[str], perfgate_engine.Instance],
    rounds: int,
) -> bool:
    row, subject = ROWS[name], subjects[name]
    try:
        instance = load(name)
    except perfgate_engine.UnsupportedError as error:
        print(f"MISSED {name}: {error}")
        return False
    if row.peer == TORCH_INT4:
        from benchmarks import peers

        peer = peers.int4_products(_int4_layers(subject.path), subject.feeds["x"], BLOCK)
        peer_error = peer.error(subject.reference) / L2_LIMITS[Precision.BF16]
    else:
        peer = Contender.of(load(row.peer))
        peer_error = peer.error(subjects[row.peer].reference) / FP16_LIMIT
    ours = Contender.of(instance)
    ms, plan = race({name: ours, row.peer: peer}, rounds), instance.plan
    error, limit = ours.error(subject.reference), subject.tolerance or row.error_limit
    print(
        f"{name}, batch {row.batch}: {ms[name]:.3f} ms in {len(plan.steps)} steps, "
        f"error {error:.1e}; {row.peer}: {ms[row.peer]:.3f} ms"
    )
    weights = plan.weight_bytes / subject.file_bytes
    met = [
        meets(f"{name}, rate over {row.peer}", ms[row.peer] / ms[name], least=row.least),
        meets(f"{name}, error over its limit", error / limit, most=1),
        meets(f"{row.peer}, error over its limit", peer_error, most=1),
        meets(f"{name}, weights over the file's", weights, most=WEIGHTS_OVER_FILE),
    ]
    return all(met)


def _subject(name: str, batch: int, folder: Path) -> Subject:
    tolerance = None
    if name == INT4_PRODUCTS:
        path, feeds = _write_int4_products(folder / f"{name}.onnx", batch)
    else:
        case = find_case(name, ROOT / "models.yaml", batch=batch, precision=Precision.FP16)
        (path, feeds), tolerance = prepare(case), case.entry.tolerance.l2
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = REFERENCE_THREADS
    # Its rewrites of quantised models round in other places than the model does.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    reference = [x.astype(np.float32) for x in session.run(None, feeds)]
    return Subject(path, feeds, reference, tolerance)


def _write_int4_products(path: Path, batch: int) -> tuple[Path, dict[str, Array]]:
    graph = StreamingBuilder(INT4_PRODUCTS, np.float16, path)
    x = graph.input("x", [batch, WIDTH])
    for _ in range(PRODUCTS):
        x = int4_product(graph, x, WIDTH, WIDTH, BLOCK)
    graph.output("y", x, [batch, WIDTH])
    graph.save()
    return path, {"x": graph.random.standard_normal((batch, WIDTH)).astype(np.float16)}


def _int4_layers(path: Path) -> list[tuple[Array, Array]]:
    """Each product's packed weights and scales."""
    weights = [onnx.numpy_helper.to_array(x) for x in onnx.load(path).graph.initializer]
    return list(zip(weights[::2], weights[1::2], strict=True))
