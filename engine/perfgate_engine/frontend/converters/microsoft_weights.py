"""Weights of a few bits, with a scale for each block."""

from dataclasses import dataclass

import numpy as np

from perfgate_engine.builder import axis_of
from perfgate_engine.errors import UnsupportedError
from perfgate_engine.frontend.context import Context, Float
from perfgate_engine.frontend.converters.products import matmul
from perfgate_engine.frontend.converters.quantisation import dequantise
from perfgate_engine.frontend.registry import MICROSOFT, converts, require
from perfgate_engine.frontend.tensors import is_coded
from perfgate_engine.ir.graph import Node, Op
from perfgate_engine.ir.types import FLOAT32, INT32, UINT4, UINT8, Array, TensorType
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.quantise import Dequantise

FP4_LEVELS = np.outer([1, -1], [0, 1 / 16, 8, 12, 4, 6, 2, 3]).ravel() / 12
"""What each code of bitsandbytes' 4-bit float stands for, as a share of its block's largest."""

NF4_LEVELS = np.ravel(
    [
        [-1, -0.69619280, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0],
        [0.07958030, 0.16093020, 0.24611230, 0.33791524, 0.44070983, 0.56261700, 0.72295684, 1],
    ]
)
"""Likewise for its "normal float", whose levels are quantiles of the normal distribution."""


@converts("MatMulNBits", domain=MICROSOFT)
def matmul_n_bits(
    b: Context,
    x: Node,
    packed: Node,
    scales: Node,
    zero_points: Node | None = None,
    group_indices: Node | None = None,
    bias: Node | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    accuracy_level: int = 0,
    bits: int = 4,
    weight_prepacked: int = 0,
) -> Node:
    require("bits", bits, 2, 4, 8)
    require("weight_prepacked", weight_prepacked, 0)
    if group_indices:
        raise UnsupportedError("the input g_idx is not supported")
    blocks = -(-K // block_size)
    values = _numbers(b, b.reshape(packed, (N, blocks, -1)), bits)
    zeros = b.constant(2 ** (bits - 1), values.dtype)
    if zero_points:
        rows = b.reshape(zero_points, (N, -1))
        rows = _numbers(b, rows, bits) if rows.dtype == UINT8 else b.cast(rows, FLOAT32)
        zeros = b.unsqueeze(b.slice(rows, 1, 0, blocks), 2)
    weights = b.on_grid(Dequantise(x.dtype), values, b.reshape(scales, (N, blocks, 1)), zeros)
    product = matmul(b, x, b.swap_last_axes(b.slice(b.reshape(weights, (N, -1)), 1, 0, K)))
    return b.add(product, bias) if bias else product


@converts("MatMulBnb4", domain=MICROSOFT)
def matmul_of_codes(
    b: Context,
    x: Node,
    packed: Node,
    scales: Node,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: int,
    training_mode: int = 0,
    transB: int = 1,
) -> Node:
    """Blocks run on across the ends of rows, and a byte's high half comes first."""
    require("transB", transB, 1)
    levels = NF4_LEVELS if require("quant_type", quant_type, 0, 1) else FP4_LEVELS
    pairs = np.stack([levels.repeat(16), np.tile(levels, 16)], 1)
    shares = b.take(b.constant(pairs, FLOAT32), b.cast(packed, INT32), 0)
    shares = b.pad(b.reshape(shares, (-1,)), [0], [-shares.size % block_size])
    blocks = b.mul(b.reshape(shares, (-1, block_size)), b.along(b.widen(scales), 0, 2))
    flat = b.slice(b.reshape(b.cast(blocks, x.dtype), (-1,)), 0, 0, N * K)
    return matmul(b, x, b.swap_last_axes(b.reshape(flat, (N, K))))


@converts("GatherBlockQuantized", domain=MICROSOFT)
def gather_blocks(
    b: Context,
    table: Node,
    indices: Node,
    scales: Node,
    zero_points: Node | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Node:
    """Only what is looked up is scaled. An index outside the table gives zeros."""
    require("bits", bits, 2, 4, 8)
    gathered, blocked = axis_of(table, gather_axis), axis_of(table, quantize_axis)
    is_packed = table.dtype == UINT8
    if is_packed and bits < 8 and blocked != table.rank - 1:
        raise UnsupportedError("packed values must be quantised along their last axis")
    count = table.shape[gathered]
    wanted = b.from_front(indices, count)
    rows = b.clip(wanted, 0, count - 1)

    def numbers(x: Node, places: Node) -> Node:
        if x.dtype == UINT8:
            return _unpack(b, b.take(x, places, gathered), bits)
        # Scales may have one entry for all rows.
        places = b.map(pw.MIN, places, x.shape[gathered] - 1)
        # Unlike a cast, this leaves a table of 4-bit numbers as narrow as it is.
        decoded = dequantise(b, x, b.constant(1, FLOAT32)) if is_coded(x.dtype) else x
        return b.cast(b.take(decoded, places, gathered), FLOAT32)

    values = numbers(table, rows)

    def for_each_value(parameter: Node) -> Node:
        if gathered == blocked:
            return numbers(parameter, b.div(rows, block_size or count))
        axis = blocked + (indices.rank - 1) * (blocked > gathered)
        extent = values.shape[axis]
        return b.take(numbers(parameter, rows), np.arange(extent) // (block_size or extent), axis)

    zeros: Float = for_each_value(zero_points) if zero_points else is_packed * 2 ** (bits - 1)
    y = b.cast(b.mul(b.sub(values, zeros), for_each_value(scales)), scales.dtype)
    trailing = (1,) * (table.rank - 1 - gathered)
    return b.where(b.reshape(b.map(pw.EQUAL, rows, wanted), indices.shape + trailing), y, 0)


def _unpack(b: Context, packed: Node, bits: int) -> Node:
    return b.cast(_numbers(b, packed, bits), FLOAT32)


def _numbers(b: Context, packed: Node, bits: int) -> Node:
    """The numbers in the last axis' bytes, lowest bits first. Those of a constant stay narrow."""
    if bits == 8:
        return packed
    if packed.value is not None:
        return b.apply(_Nibbles(bits), packed)
    shifted = b.map(pw.SHIFT_RIGHT, b.unsqueeze(packed, -1), b.constant(range(0, 8, bits), UINT8))
    return b.reshape(b.map(pw.AND, shifted, 2**bits - 1), (*packed.shape[:-1], -1))


@dataclass(frozen=True)
class _Nibbles(Op):
    """A constant's numbers. The builder folds it once for all the products that share them."""

    bits: int

    def infer(self, *inputs: TensorType) -> TensorType:
        *lines, length = inputs[0].shape
        return TensorType(UINT4, (*lines, length * 8 // self.bits))

    def evaluate(self, *inputs: Array) -> Array:
        numbers = [inputs[0] >> shift & 2**self.bits - 1 for shift in range(0, 8, self.bits)]
        return np.stack(numbers, -1).reshape(*inputs[0].shape[:-1], -1).view(UINT4)
