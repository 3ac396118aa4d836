"""Local identities that exporters leave behind.

x * 1, x / 1, x + 0, x - 0   ->  x
x ** 2, x ** 3, x ** 0.5     ->  x * x, x * x * x, sqrt(x)
where(true, x, y)            ->  x
f(broadcast(x), y)           ->  broadcast(f(x, y))      less to compute and to store
gather(x, [2, 3, 4])         ->  slice(x, 2:5)           a view instead of a copy
a[m, 1] @ b[1, n]            ->  a * b                   it fuses, and stays in float32
conv(pad(x, 0))              ->  conv(x) with padding
"""

from dataclasses import replace

import numpy as np

from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import is_float, without_repeats
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.linalg import MatMul
from perfgate_engine.ops.movement import Broadcast, Gather, Pad
from perfgate_engine.ops.quantise import Dequantise, Quantise
from perfgate_engine.ops.window import Conv
from perfgate_engine.passes.match import with_scalar
from perfgate_engine.passes.rewrite import Rewriter

NEUTRAL = {pw.ADD: 0, pw.SUB: 0, pw.MUL: 1, pw.DIV: 1, pw.POW: 1}


def simplify(b: Rewriter, node: Node) -> Node | None:
    match node.op:
        case pw.Pointwise() | pw.Cast():
            operands = [_unrepeated(b, source) for source in node.inputs]
            small = b.apply(node.op, *operands)
            return b.broadcast(_arithmetic(b, small) or small, node.shape)
        case Quantise() | Dequantise():
            x, *grid = node.inputs
            return b.apply(node.op, x, *(_unrepeated(b, part) for part in grid))
        case Gather(axis):
            return _gather_as_slice(b, node, axis)
        case MatMul() if node.inputs[0].shape[-1] == 1 and node.dtype == node.inputs[0].dtype:
            return b.mul(*node.inputs)
        case Conv():
            return _absorb_padding(b, node, node.op)
    return None


def _unrepeated(b: Rewriter, node: Node) -> Node:
    if isinstance(node.op, Broadcast):
        return node.inputs[0]
    value = node.value
    if value is None or value.size == 1:
        return node
    first = value[(slice(1),) * value.ndim]
    if first.item() == value.flat[-1] and (value == first).all():
        return b.constant(first)
    once = without_repeats(value)
    return b.constant(once) if once.size < value.size else node


def _arithmetic(b: Rewriter, node: Node) -> Node | None:
    op = node.op
    if op is pw.WHERE and (condition := node.inputs[0].scalar) is not None:
        return node.inputs[1 if condition else 2]
    if not isinstance(op, pw.Pointwise) or op not in NEUTRAL:
        return None
    if not (found := with_scalar(node, op)):
        return None
    x, number = found
    if number == NEUTRAL[op]:
        return x
    if op is pw.POW and number in (2, 3):
        return b.mul(x, x) if number == 2 else b.mul(b.mul(x, x), x)
    if op is pw.POW and number == 0.5 and is_float(x.dtype):
        return b.map(pw.SQRT, x)
    return None


def _gather_as_slice(b: Rewriter, node: Node, axis: int) -> Node | None:
    data, indices = node.inputs
    if indices.value is None:
        return None
    extent, wanted = data.shape[axis], indices.value.reshape(-1).astype(np.int64)
    if not -extent <= wanted.min() <= wanted.max() < extent:
        return None
    wanted %= extent
    step = int(wanted[1] - wanted[0]) if wanted.size > 1 else 1
    if step < 1 or (np.diff(wanted) != step).any():
        return None
    return b.reshape(b.slice(data, axis, int(wanted[0]), int(wanted[-1]) + 1, step), node.shape)


def _absorb_padding(b: Rewriter, node: Node, conv: Conv) -> Node | None:
    padded, *others = node.inputs
    pad = padded.op
    if not isinstance(pad, Pad) or pad.fill != 0 or any(pad.before[:2] + pad.after[:2]):
        return None
    before = tuple(map(sum, zip(conv.window.before, pad.before[2:], strict=True)))
    after = tuple(map(sum, zip(conv.window.after, pad.after[2:], strict=True)))
    window = replace(conv.window, before=before, after=after)
    b.absorb(padded)
    return b.apply(replace(conv, window=window), padded.inputs[0], *others)
