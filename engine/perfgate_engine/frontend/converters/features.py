"""What scikit-learn's pipelines do to features: pick, threshold and count them."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from perfgate_engine.frontend.bounds import check_table
from perfgate_engine.frontend.context import Context
from perfgate_engine.frontend.registry import MACHINE_LEARNING, converts, require
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import FLOAT32, INT64, Array, is_float
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.indexing import Scatter


@converts("ArrayFeatureExtractor", domain=MACHINE_LEARNING)
def pick_features(b: Context, x: Node, indices: Node) -> Node:
    return b.take(b.with_rank(x, max(x.rank, 2)), b.reshape(indices, [indices.size]), -1)


@converts("Binarizer", domain=MACHINE_LEARNING)
def binarise(b: Context, x: Node, *, threshold: float = 0) -> Node:
    return b.cast(b.less(threshold, x if is_float(x.dtype) else b.cast(x, FLOAT32)), x.dtype)


@converts("TfIdfVectorizer", since=9)
def count_ngrams(
    b: Context,
    x: Node,
    *,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int],
    weights: Sequence[float] = (),
) -> Node:
    """Each window of a row is looked up in the pool, and adds one to its column."""
    require("mode", mode, "TF", "IDF", "TFIDF")
    rows, columns = b.cast(b.with_rank(x, 2), INT64), check_table(max(ngram_indexes) + 1)
    pool, indexes, found = np.asarray(pool_int64s, INT64), np.asarray(ngram_indexes, INT64), []
    for size, (start, end) in enumerate(pairwise([*ngram_counts, len(pool)]), 1):
        grams = pool[start:end].reshape(-1, size)
        own, indexes = indexes[: len(grams)], indexes[len(grams) :]
        if len(grams) and min_gram_length <= size <= max_gram_length:
            widest = min(max_skip_count + 1, (rows.shape[1] - 1) // (size - 1)) if size > 1 else 1
            found += [_look_up(b, rows, grams, own, columns, gap) for gap in range(1, widest + 1)]
    # What is in no pool counts in a last column, which is dropped.
    counts = b.full((rows.shape[0], columns + 1), 0, FLOAT32)
    if found:
        places = b.concat(found, 1)
        counts = b.apply(Scatter(pw.ADD, 1), counts, places, b.full(places.shape, 1, FLOAT32))
    counts = b.reshape(b.slice(counts, 1, 0, columns), (*x.shape[:-1], columns))
    if mode == "IDF":
        counts = b.map(pw.MIN, counts, 1)
    factors = np.ones(columns, FLOAT32)
    factors[list(ngram_indexes)] = weights if weights and mode != "TF" else 1
    return b.mul(counts, b.constant(factors))


def _look_up(b: Context, rows: Node, grams: Array, columns: Array, nowhere: int, gap: int) -> Node:
    """For each window whose items lie `gap` apart, the column of the n-gram that it equals."""
    size = grams.shape[1]
    count = rows.shape[1] - (size - 1) * gap
    chosen = b.constant(columns)
    for item in range(size):
        items = b.unsqueeze(b.slice(rows, 1, item * gap, item * gap + count), -1)
        chosen = b.where(b.map(pw.EQUAL, items, b.constant(grams[:, item])), chosen, nowhere)
    return b.squeeze(b.reduce(pw.MIN, chosen, [-1]), [-1])
