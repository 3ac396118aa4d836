"""Changes of element type.

Of the floats of 8 bits or fewer and the integers of 4 or fewer, kernels compute with E4M3 alone.
The others are held as bytes, which are decoded with a table and encoded with arithmetic, so that no
host step is needed.
"""

import ml_dtypes
import numpy as np

from perfgate_engine.frontend.bounds import check_numeric
from perfgate_engine.frontend.context import Context
from perfgate_engine.frontend.registry import choose, converts
from perfgate_engine.frontend.tensors import dtype_of, is_coded
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import FLOAT8, FLOAT32, FLOAT64, INT32, UINT8, DType, is_float
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.host import BitCast


@converts("Cast", since=6)
def cast(b: Context, x: Node, *, to: int, saturate: int = 1, round_mode: str = "up") -> Node:
    return convert(b, x, dtype_of(to), bool(saturate), round_mode)


@converts("CastLike")
def cast_like(
    b: Context, x: Node, like: Node, *, saturate: int = 1, round_mode: str = "up"
) -> Node:
    return convert(b, x, like.dtype, bool(saturate), round_mode)


@converts("BitCast")
def bit_cast(b: Context, x: Node, *, to: int) -> Node:
    dtype = dtype_of(to)
    check_numeric(dtype)
    if {x.dtype.kind, dtype.kind} <= set("iu") and x.dtype.itemsize == dtype.itemsize:
        return b.cast(x, dtype)
    return _reinterpret(b, x, dtype)


def convert(
    b: Context, x: Node, dtype: DType, saturate: bool = True, round_mode: str = "up"
) -> Node:
    """With `saturate`, what is too large for a float of 8 bits becomes its largest number."""
    check_numeric(dtype)
    if x.dtype == dtype:
        return x
    if is_coded(x.dtype):
        x = _decode(b, x)
    if dtype == FLOAT8 and saturate:
        largest = float(ml_dtypes.finfo(dtype).max)
        x = b.clip(x if is_float(x.dtype) else b.cast(x, FLOAT32), -largest, largest)
    if not is_coded(dtype):
        return b.cast(x, dtype)
    if dtype == ml_dtypes.float8_e8m0fnu:
        return _reinterpret(b, _encode_exponent(b, x, saturate, round_mode), dtype)
    if is_float(dtype):
        return _reinterpret(b, _encode_float(b, x, dtype, saturate), dtype)
    info = ml_dtypes.iinfo(dtype)
    if is_float(x.dtype) and not _wraps_around(dtype):
        x = b.where(b.map(pw.AND, b.less(info.min - 1, x), b.less(x, info.max + 1)), x, 0)
    low_bits = b.map(pw.AND, b.cast(x, INT32), 2**info.bits - 1)
    return _reinterpret(b, b.cast(low_bits, UINT8), dtype)


def _wraps_around(dtype: DType) -> bool:
    """Whether a float out of an integer type's range wraps around, or else becomes zero.

    The standard leaves it open, so the engine does as ONNX's own tools do. They cast with
    ml_dtypes, which wraps up to its release 0.6 and gives zero from 0.7.
    """
    with np.errstate(all="ignore"):
        return bool(np.array(2 ** ml_dtypes.iinfo(dtype).bits + 1, FLOAT32).astype(dtype))


def _reinterpret(b: Context, x: Node, dtype: DType) -> Node:
    if isinstance(x.op, BitCast):
        (x,) = x.inputs
    return x if x.dtype == dtype else b.apply(BitCast(x.dtype, dtype), x)


def _decode(b: Context, x: Node) -> Node:
    meanings = np.arange(256, dtype=UINT8).view(x.dtype)
    table = b.constant(meanings.astype(FLOAT32 if is_float(x.dtype) else np.int8))
    return b.take(table, b.cast(_reinterpret(b, x, UINT8), INT32), 0)


def _encode_exponent(b: Context, x: Node, saturate: bool, round_mode: str) -> Node:
    """E8M0 holds the powers of two from -127 to 127, and NaN. Count the bounds below x."""
    powers = 2.0 ** np.arange(-127, 128)
    passed, bounds = choose(
        "round_mode",
        round_mode,
        up=(pw.LESS, powers[:-1]),
        down=(pw.LESS_EQUAL, powers[1:]),
        nearest=(pw.LESS_EQUAL, 1.5 * powers[:-1]),
    )
    size = b.map(pw.ABS, b.cast(x, FLOAT64))
    below = b.cast(b.map(passed, b.constant(bounds), b.unsqueeze(size, -1)), INT32)
    is_outside = b.map(pw.OR, b.less(size, powers[0]), b.less(powers[-1], size))
    is_nan = b.map(pw.IS_NAN, size)
    is_nan = is_nan if saturate else b.map(pw.OR, is_nan, is_outside)
    return b.cast(b.where(is_nan, 255, b.squeeze(b.reduce(pw.ADD, below, [-1]), [-1])), UINT8)


def _encode_float(b: Context, x: Node, dtype: DType, saturate: bool) -> Node:
    """Round to nearest, ties to even: count the type's steps from zero, and look the byte up."""
    info = ml_dtypes.finfo(dtype)
    x = b.cast(x, FLOAT64 if x.dtype == FLOAT64 else FLOAT32)
    largest, per_octave = float(info.max), 2**info.nmant
    smallest_normal = float(info.smallest_normal)
    octaves = int(np.log2(largest / smallest_normal)) + 2
    spacings = smallest_normal / per_octave * 2.0 ** np.arange(octaves)
    steps = np.cumsum([0, *[spacings[0]] * per_octave, *spacings.repeat(per_octave)])
    magnitudes = np.append(
        np.where(steps > largest, largest if saturate else np.inf, steps), np.nan
    )
    table = np.append(magnitudes, -magnitudes).astype(FLOAT32).astype(dtype).view(UINT8)

    is_nan = b.map(pw.IS_NAN, x)
    size = b.where(is_nan, 0, b.map(pw.MIN, b.map(pw.ABS, x), steps[-2]))
    # Should the logarithm fall on the wrong side of a power of two, the count comes out the same.
    ratio = b.map(pw.MAX, b.div(size, smallest_normal), 1)
    octave = b.cast(b.div(b.map(pw.LOG, ratio), np.log(2)), INT32)
    within = b.map(pw.ROUND, b.div(size, b.take(b.constant(spacings, x.dtype), octave, 0)))
    count = b.add(b.mul(octave, per_octave), b.cast(within, INT32))
    count = b.where(is_nan, magnitudes.size - 1, count)
    is_negative = b.map(pw.OR, b.less(x, 0), b.less(b.div(1, x), 0))
    return b.take(b.constant(table), b.where(is_negative, b.add(count, magnitudes.size), count), 0)
