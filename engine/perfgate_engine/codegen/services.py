"""Kernels that the runtime needs for itself. After their addresses comes a count of elements."""

from perfgate_engine.codegen.source import Kernel, specialised, template
from perfgate_engine.ir.types import DType

BLOCKS = 512
THREADS = 256


def compare_kernel(dtype: DType) -> Kernel:
    """(x, reference, sums): for each block, the squared distance and the reference's square."""
    return _service("compare", dtype)


def narrow_kernel(source: DType, dtype: DType) -> Kernel:
    """(source, destination, count, width, stride)"""
    return _service("narrow", dtype, From=source)


def spread_kernel(dtype: DType) -> Kernel:
    """(x, sums): four numbers for each block, which `spread.cuh` describes."""
    return _service("spread", dtype)


def jitter_kernel(dtype: DType) -> Kernel:
    """(x, count, seed), of a 16-bit type."""
    return _service("jitter", dtype)


def condition_kernel() -> Kernel:
    """(a conditional node's handle, flag, the value for which its body runs), and no count."""
    return Kernel(template("condition"), 1, 1)


def _service(name: str, dtype: DType, **types: DType) -> Kernel:
    body = specialised(name, {"T": dtype, **types}, {"Blocks": BLOCKS, "Threads": THREADS}, {})
    return Kernel(body, BLOCKS, THREADS)
