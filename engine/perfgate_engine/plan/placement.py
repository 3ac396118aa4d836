"""What runs each node: a generated kernel, a call of its own, or the host."""

import numpy as np

from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import BOOL, FLOAT8, FLOAT32, FLOAT64, HALVES, UINT4
from perfgate_engine.ops.indexing import Accumulate, Append, LastWriters, Scatter, TopIndices
from perfgate_engine.ops.linalg import NARROW_SUMS, Attention, MatMul
from perfgate_engine.ops.movement import Concat, Gather, GatherElements, Pad, Reindex
from perfgate_engine.ops.pointwise import Elementwise
from perfgate_engine.ops.quantise import Dequantise
from perfgate_engine.ops.recurrent import Recurrence
from perfgate_engine.ops.reduce import Reduction
from perfgate_engine.ops.sampling import RoiAlign
from perfgate_engine.ops.selection import Places, Suppress
from perfgate_engine.ops.window import Conv, Pool
from perfgate_engine.plan.views import VECTOR_BYTES, VECTOR_HALVES

Fusible = Elementwise | Reindex | Pad | Concat | Gather | GatherElements | Reduction
AlongLines = TopIndices | Accumulate | Scatter | Append
Detection = Places | Suppress | RoiAlign | LastWriters
Product = Conv | MatMul

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
DEVICE_DTYPES = frozenset([*INTEGERS, BOOL, FLOAT8, *HALVES, FLOAT32, FLOAT64])
LIBRARY_FLOATS = (FLOAT32, *HALVES)


def is_fusible(node: Node) -> bool:
    """Whether it can be part of a generated kernel."""
    return isinstance(node.op, Fusible) and _has_device_types(node)


def is_narrow_product(node: Node) -> bool:
    """Whether it multiplies 8-bit operands."""
    return isinstance(node.op, Product) and tuple(x.dtype for x in node.inputs) in NARROW_SUMS


def channel_axis(anchor: Node) -> int:
    """The axis of a result along which a GEMM's columns lie."""
    return 1 if isinstance(anchor.op, Conv) else anchor.rank - 1


def has_device_code(node: Node) -> bool:
    match node.op:
        case MatMul() if is_narrow_product(node):
            return _fills_vectors(*node.inputs[1].shape[-2:])
        case Conv(window, groups) if is_narrow_product(node):
            filters, channels = node.inputs[1].shape[:2]
            return window.rank <= 2 and _fills_vectors(channels, filters // groups)
        case MatMul() | Attention() | Recurrence():
            return node.dtype in LIBRARY_FLOATS
        case Conv(window):
            return node.dtype in LIBRARY_FLOATS and window.rank <= 3
        case Pool(_, window):
            plain = window.before == window.after and window.spans == window.size
            return node.dtype in LIBRARY_FLOATS and window.rank <= 3 and plain
    return isinstance(node.op, Fusible | AlongLines | Detection) and _has_device_types(node)


def _fills_vectors(depth: int, columns: int) -> bool:
    return depth > 0 and depth % VECTOR_BYTES == 0 and columns % VECTOR_HALVES == 0


def _has_device_types(node: Node) -> bool:
    """Kernels read 4-bit numbers from weights, and write none."""
    read = (x for x in node.inputs if x.dtype != UINT4 or not isinstance(node.op, Dequantise))
    return all(value.dtype in DEVICE_DTYPES for value in (node, *read))
