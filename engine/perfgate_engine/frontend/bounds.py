"""The types and sizes that the engine refuses while importing, when the node can still be named.

Models are not held to ONNX's schemas, since real exports break them in harmless ways.
"""

import math
from collections.abc import Sequence

from perfgate_engine.errors import UnsupportedError
from perfgate_engine.frontend.tensors import is_coded, is_numeric
from perfgate_engine.ir.graph import Node, Op
from perfgate_engine.ir.types import BOOL, DType, is_float
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.host import Random
from perfgate_engine.ops.reduce import Reduce
from perfgate_engine.ops.window import Pool

MAX_RANK = 32
"""NumPy broadcasts no more."""

MAX_TENSOR_SIZE = 1 << 38
"""Elements. In fp32 that is a terabyte."""

MAX_TABLE_SIZE = 1 << 26
"""Elements of a constant that is computed from a few numbers, as a Range's result is."""

_BITWISE = frozenset({pw.AND, pw.OR, pw.XOR, pw.NOT, pw.SHIFT_LEFT, pw.SHIFT_RIGHT})
_FOR_BOOLEANS = frozenset(
    {pw.AND, pw.OR, pw.XOR, pw.NOT, pw.ADD, pw.MUL, pw.MAX, pw.MIN, pw.WHERE}
    | {pw.EQUAL, pw.LESS, pw.LESS_EQUAL, pw.IS_NAN}
)


def check_numeric(dtype: DType) -> None:
    if not is_numeric(dtype):
        raise UnsupportedError("string and complex tensors are not supported")


def check_operands(op: Op, inputs: Sequence[Node]) -> None:
    """Raises ValueError where the operation has no meaning for their type."""
    if isinstance(op, pw.Pointwise):
        dtype = inputs[-1].dtype
        if (op in _BITWISE and is_float(dtype)) or (dtype == BOOL and op not in _FOR_BOOLEANS):
            raise ValueError(f"{op} is not defined for {inputs[-1].type}")
    elif isinstance(op, Reduce | Pool) and is_coded(inputs[0].dtype):
        raise UnsupportedError(f"reducing {inputs[0].type} is not supported")
    elif isinstance(op, Random) and not is_float(op.type.dtype):
        raise ValueError(f"random numbers are floats, not {op.type}")


def check_tensor(shape: Sequence[int]) -> None:
    if len(shape) > MAX_RANK:
        raise UnsupportedError(f"a tensor of {len(shape)} axes is over the limit of {MAX_RANK}")
    _check_size("tensor", math.prod(shape), MAX_TENSOR_SIZE)


def check_table(size: int) -> int:
    """The size, to be asked before the table is made."""
    _check_size("computed constant", size, MAX_TABLE_SIZE)
    return size


def _check_size(noun: str, size: int, limit: int) -> None:
    if size > limit:
        raise UnsupportedError(f"a {noun} of {size:,} elements is over the limit of {limit:,}")
