"""A decoder's step on a GPU, as a share of a copy's bandwidth, with its result checked."""

import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

import perfgate_engine
from benchmarks.models import session
from benchmarks.timing import Contender, meets, race
from perfgate.judge.rules import L2_LIMITS
from perfgate.zoo import Precision
from perfgate.zoo.recipes.llama import LLAMA_7B, TINYLLAMA, LlamaSize, write_llama
from perfgate_engine.ir.types import Array

COPY_BYTES = 1 << 30
ALL_CORES = 0


@dataclass(frozen=True)
class Row:
    size: LlamaSize
    past: int
    least: float


ROWS = {
    "decode-tinyllama": Row(TINYLLAMA, 128, 0.60),
    "decode-7b": Row(LLAMA_7B, 128, 0.80),
    "decode-7b-4096": Row(LLAMA_7B, 4096, 0.75),
}


def measure(name: str, rounds: int, layers: int | None = None) -> bool:
    """With `layers`, the model is cut short, which makes it quicker to build."""
    row = ROWS[name]
    size = replace(row.size, layers=min(layers or row.size.layers, row.size.layers))
    feeds = _feeds(size, row.past)
    with tempfile.TemporaryDirectory() as folder:
        write_llama(size, path := Path(folder, "model.onnx"), length=1, past=row.past)
        weight_bytes = sum(file.stat().st_size for file in Path(folder).iterdir())
        reference = session(path, ALL_CORES, optimises=False).run(None, feeds)
        instance = perfgate_engine.compile(path, "cuda", "fp16").load(feeds)
    step = Contender.of(instance)
    ms = race({"step": step, "copy": _copy()}, rounds)
    pairs = zip(step.outputs(), reference, strict=True)
    error = np.max([_distance(*pair) for pair in pairs])

    # The weights and the cache, read once. Of the table of embeddings, a step reads one line.
    moved = weight_bytes - 2 * size.vocabulary * size.width + sum(x.nbytes for x in feeds.values())
    ours, ceiling = moved / ms["step"] / 1e6, 2 * COPY_BYTES / ms["copy"] / 1e6
    print(
        f"{name}, {size.layers} layers: {ms['step']:.3f} ms in {len(instance.plan.steps)} steps, "
        f"error {error:.1e}; {moved / 1e9:.2f} GB at {ours:.0f} GB/s; a copy: {ceiling:.0f} GB/s"
    )
    instance.close()
    met = [
        meets(f"{name}, share of a copy's bandwidth", ours / ceiling, least=row.least),
        meets(f"{name}, error over its limit", error / L2_LIMITS[Precision.FP16], most=1),
    ]
    return all(met)


def _feeds(size: LlamaSize, past: int) -> dict[str, Array]:
    """The layers' caches are windows on one draw, each a token further on."""
    random = np.random.default_rng(0)
    names = [f"past_key_values.{n}.{kind}" for n in range(size.layers) for kind in ("key", "value")]
    shape = (1, size.kv_heads, past + len(names), size.head_width)
    drawn = random.standard_normal(shape, np.float32).astype(np.float16)
    caches = {name: drawn[:, :, start : start + past] for start, name in enumerate(names)}
    return {"input_ids": random.integers(0, size.vocabulary, (1, 1)), **caches}


def _distance(result: Array, reference: Array) -> float:
    wide = reference.astype(np.float32)
    return float(np.linalg.norm(result - wide) / np.linalg.norm(wide))


def _copy() -> Contender:
    import cupy

    source = cupy.random.random(COPY_BYTES // 4, np.float32)
    copy = partial(cupy.copyto, cupy.empty_like(source), source)
    return Contender(copy, cupy.cuda.runtime.deviceSynchronize, list)
