"""Operators that draw new random numbers on each run."""

import numpy as np
from onnx import TensorProto

from perfgate_engine.frontend.context import Context, Ints
from perfgate_engine.frontend.registry import converts
from perfgate_engine.frontend.tensors import dtype_of
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import DType, TensorType, compute_dtype
from perfgate_engine.ops.host import Random


@converts("RandomNormal")
def random_normal(
    b: Context,
    *,
    shape: Ints,
    dtype: int = TensorProto.FLOAT,
    mean: float = 0,
    scale: float = 1,
    seed: float | None = None,
) -> Node:
    return _draw(b, shape, dtype_of(dtype), True, seed, scale, mean)


@converts("RandomNormalLike")
def random_normal_like(
    b: Context,
    x: Node,
    *,
    dtype: int = 0,
    mean: float = 0,
    scale: float = 1,
    seed: float | None = None,
) -> Node:
    return _draw(b, x.shape, dtype_of(dtype) if dtype else x.dtype, True, seed, scale, mean)


@converts("RandomUniform")
def random_uniform(
    b: Context,
    *,
    shape: Ints,
    dtype: int = TensorProto.FLOAT,
    low: float = 0,
    high: float = 1,
    seed: float | None = None,
) -> Node:
    return _draw(b, shape, dtype_of(dtype), False, seed, high - low, low)


@converts("RandomUniformLike")
def random_uniform_like(
    b: Context,
    x: Node,
    *,
    dtype: int = 0,
    low: float = 0,
    high: float = 1,
    seed: float | None = None,
) -> Node:
    return _draw(b, x.shape, dtype_of(dtype) if dtype else x.dtype, False, seed, high - low, low)


@converts("Bernoulli")
def bernoulli(b: Context, x: Node, *, dtype: int = 0, seed: float | None = None) -> Node:
    """One with probability x, as ONNX's text says. Its function body has it the other way round."""
    chance = b.widen(x)
    is_one = b.less(_draw(b, x.shape, chance.dtype, False, seed, 1, 0), chance)
    return b.cast(is_one, dtype_of(dtype) if dtype else x.dtype)


def _draw(
    b: Context,
    shape: Ints,
    dtype: DType,
    normal: bool,
    seed: float | None,
    scale: float,
    shift: float,
) -> Node:
    generator = np.random.default_rng(None if seed is None else abs(hash(seed)))
    type = TensorType(compute_dtype(dtype), tuple(b.ints(shape)))
    return b.cast(b.add(b.mul(b.apply(Random(type, normal, generator)), scale), shift), dtype)
