"""Ensembles of decision trees. All trees take one step down together, as gathers from tables."""

from collections.abc import Sequence

import numpy as np

from perfgate_engine.frontend.context import Context
from perfgate_engine.frontend.registry import MACHINE_LEARNING, converts, require
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import BOOL, FLOAT64, INT32, Array
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.movement import GatherElements

AVERAGE, SUM, MIN, MAX = range(4)
NOT_EQUAL, MEMBER = 5, 6

TRUE_WHERE = np.array(
    [[1, 1, 0], [1, 0, 0], [0, 1, 1], [0, 0, 1], [0, 1, 0], [1, 0, 1], [0, 0, 0]], BOOL
)
"""For each mode, whether a feature below, at and above the split takes the true branch."""


@converts("TreeEnsemble", domain=MACHINE_LEARNING, since=5, in_fp32=True)
def tree_ensemble(
    b: Context,
    x: Node,
    *,
    n_targets: int,
    tree_roots: Sequence[int],
    nodes_featureids: Sequence[int],
    nodes_modes: Array,
    nodes_splits: Array,
    nodes_truenodeids: Sequence[int],
    nodes_trueleafs: Sequence[int],
    nodes_falsenodeids: Sequence[int],
    nodes_falseleafs: Sequence[int],
    leaf_targetids: Sequence[int],
    leaf_weights: Array,
    nodes_missing_value_tracks_true: Sequence[int] = (),
    nodes_hitrates: Array | None = None,
    membership_values: Array | None = None,
    aggregate_function: int = SUM,
    post_transform: int = 0,
) -> Node:
    # ONNX's text and ONNX Runtime number the transforms differently.
    require("post_transform", post_transform, 0)
    # Leaves are numbered after the nodes, and lead to themselves.
    count, leaves = len(nodes_modes), len(leaf_weights)
    if_true, if_false = (
        np.append(np.add(ids, np.multiply(is_leaf, count)), count + np.arange(leaves))
        for ids, is_leaf in [
            (nodes_truenodeids, nodes_trueleafs),
            (nodes_falsenodeids, nodes_falseleafs),
        ]
    )

    tracks_true = np.asarray(nodes_missing_value_tracks_true or [0] * count, BOOL)
    outcomes = np.column_stack([TRUE_WHERE[nodes_modes], tracks_true | (nodes_modes == NOT_EQUAL)])
    is_true = np.pad(outcomes, [(0, leaves), (0, 0)])
    following = b.constant(np.where(is_true, if_true[:, None], if_false[:, None]).ravel(), INT32)
    features = b.constant(np.pad(nodes_featureids, (0, leaves)), INT32)
    splits = b.constant(np.pad(nodes_splits, (0, leaves)), x.dtype)
    members = b.constant(_members(nodes_modes, membership_values, leaves), x.dtype)
    at = b.broadcast(b.constant(tree_roots, INT32), (x.shape[0], len(tree_roots)))
    for _ in range(_depth(np.asarray(tree_roots), if_true, if_false, count)):
        value, split = b.apply(GatherElements(1), x, b.take(features, at, 0)), b.take(splits, at, 0)
        side = b.add(*(b.cast(b.map(op, split, value), INT32) for op in (pw.LESS, pw.LESS_EQUAL)))
        side = b.where(b.map(pw.IS_NAN, value), 3, side)
        below = b.take(following, b.add(b.mul(at, 4), side), 0)
        if members.size:
            equal = b.map(pw.EQUAL, b.take(members, at, 0), b.unsqueeze(value, -1))
            is_member = b.squeeze(b.reduce(pw.MAX, equal, [-1]), [-1])
            below = b.where(is_member, b.take(b.constant(if_true, INT32), at, 0), below)
        at = below
    leaf = b.sub(at, count)
    weights = b.take(b.constant(leaf_weights, x.dtype), leaf, 0)
    targets = b.take(b.constant(leaf_targetids, INT32), leaf, 0)
    return _aggregate(b, weights, targets, n_targets, aggregate_function)


def _members(modes: Array, values: Array | None, leaves: int) -> Array:
    """[nodes and leaves, the largest set], filled up with NaN, which equals nothing."""
    values = np.asarray([] if values is None else values, FLOAT64)
    sets = np.split(values, np.flatnonzero(np.isnan(values)) + 1)
    members = np.full((len(modes) + leaves, max(map(len, sets))), np.nan)
    for number, node in enumerate(np.flatnonzero(modes == MEMBER)):
        members[node, : len(sets[number])] = sets[number]
    return members


def _depth(level: Array, if_true: Array, if_false: Array, count: int) -> int:
    for depth in range(count + 1):
        if not (level := level[level < count]).size:
            return depth
        level = np.union1d(if_true[level], if_false[level])
    raise ValueError("a tree has a cycle")


def _aggregate(b: Context, weights: Node, targets: Node, count: int, function: int) -> Node:
    """From [rows, trees] to [rows, targets]. A target that no tree reaches scores zero."""
    require("aggregate_function", function, AVERAGE, SUM, MIN, MAX)
    combine, idle = {MIN: (pw.MIN, np.inf), MAX: (pw.MAX, -np.inf)}.get(function, (pw.ADD, 0))
    is_own = b.map(pw.EQUAL, b.unsqueeze(targets, 1), b.positions(count, 1, 3, INT32))
    scores = b.reduce(combine, b.where(is_own, b.unsqueeze(weights, 1), idle), [2])
    scores = b.squeeze(b.where(b.reduce(pw.MAX, is_own, [2]), scores, 0), [2])
    return b.div(scores, weights.shape[1]) if function == AVERAGE else scores
