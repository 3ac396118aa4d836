"""PyTorch as the engine's peer on a GPU, and the card's own ceilings."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch._inductor.compile_fx import compile_fx
from torch._inductor.runtime.benchmarking import benchmarker

from benchmarks.card import Card
from benchmarks.timing import Contender, race
from perfgate_engine.ir.types import Array

DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}

# Inductor's workers compile with torch's ptxas, whose version is part of Triton's cache key. With
# Triton's own, this process would compile each of max-autotune's candidates again, one by one.
os.environ.setdefault("TRITON_PTXAS_PATH", str(Path(torch.__file__).parent / "bin/ptxas"))


def on_gpu(module: Any, feeds: Mapping[str, Array], precision: str) -> tuple[Any, list[Any]]:
    """A copy of the module, and its inputs, narrowed and channels-last before any timing starts.

    This favours torch: the engine converts its float32 inputs and outputs inside the timed run.
    """
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    dtype, layout = DTYPES[precision], torch.channels_last
    inputs = [torch.from_numpy(array).cuda() for array in feeds.values()]
    inputs = [x.to(dtype) if x.is_floating_point() else x for x in inputs]
    inputs = [x.contiguous(memory_format=layout) if x.ndim == 4 else x for x in inputs]
    return copy.deepcopy(module).to("cuda", dtype, memory_format=layout), inputs


def load_libraries() -> None:
    """cuDNN and cuBLAS load at their first call, which should not hold up a turn on the card."""
    x = torch.ones(8, 8, 8, 8, device="cuda", dtype=torch.float16)
    torch.nn.functional.conv2d(x @ x, x)


def compiled(module: Any, before_first_run: Callable[[], None]) -> Any:
    """torch.compile with freezing. The hook runs between compiling and a first run's tuning."""
    torch._inductor.config.freezing = True

    def backend(graph: Any, examples: Any) -> Any:
        function = compile_fx(graph, examples)
        before_first_run()
        return function

    return torch.compile(module, backend=backend, fullgraph=True, dynamic=False)


def autotuned(module: Any) -> Any:
    """torch.compile at its most thorough."""
    torch._inductor.config.freezing = True
    return torch.compile(module, mode="max-autotune-no-cudagraphs", fullgraph=True, dynamic=False)


def give_way(card: Card) -> None:
    """From now on, torch.compile times no kernel while another process holds `card`.

    It keeps the least of many timings, so several processes may tune side by side.
    """
    time_kernel = benchmarker.benchmark_gpu

    def time_when_free(*arguments: Any, **options: Any) -> Any:
        card.wait_until_free()
        return time_kernel(*arguments, **options)

    benchmarker.benchmark_gpu = time_when_free


def int4_products(layers: Sequence[tuple[Array, Array]], x: Array, block: int) -> Contender:
    """A chain of products by MatMulNBits' packed weights and scales. torch's kernel takes bf16."""
    prepared = []
    for packed, scales in layers:
        pairs = torch.tensor(packed.reshape(len(packed), -1)).cuda()
        # ONNX puts the first of two weights in the low half of a byte, and torch in the high half.
        weights = torch._convert_weight_to_int4pack((pairs << 4) | (pairs >> 4), 8)
        factors = torch.tensor(scales.T).to("cuda", torch.bfloat16)
        prepared.append((weights, torch.stack([factors, factors * 0], -1).contiguous()))

    def run(y: Any) -> tuple[Any]:
        for weights, factors in prepared:
            y = torch._weight_int4pack_mm(y, weights, block, factors)
        return (y,)

    return captured(run, [torch.tensor(x).to("cuda", torch.bfloat16)])


def captured(function: Any, inputs: list[Any]) -> Contender:
    """The function as one CUDA graph."""
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            function(*inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        outputs = function(*inputs)

    def read(alive: object = (function, inputs)) -> list[Array]:
        return [x.float().cpu().numpy() for x in outputs]

    return Contender(graph.replay, torch.cuda.synchronize, read)


def ceilings() -> tuple[float, float]:
    """FLOP/s of a large 16-bit product, and bytes/s (read plus written) of a large copy."""
    size = 8192
    a, b = torch.randn(2, size, size, device="cuda", dtype=torch.float16)
    source = torch.randn(1 << 28, device="cuda")
    copied = torch.empty_like(source)
    works = {"product": lambda: a @ b, "copy": lambda: copied.copy_(source)}
    ms = race(
        {name: Contender(work, torch.cuda.synchronize, list) for name, work in works.items()}, 5
    )
    return 2 * size**3 / ms["product"] * 1e3, 2 * source.nbytes / ms["copy"] * 1e3
