import numpy as np
import pytest

from perfgate_engine.ir.types import INT32, INT64
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.indexing import LastWriters, Scatter
from perfgate_engine.ops.movement import Gather, GatherElements
from perfgate_engine.passes.gather_scattered import gather_scattered
from tests.engine.passes.expect import assert_becomes, assert_stays


def operands(b, count=20, columns=1):
    return b.x(9, 3), b.x(count, columns, dtype=INT64), b.x(count, 3)


def test_rows_that_share_their_indices_are_gathered():
    def before(b):
        x, indices, updates = operands(b)
        return b.apply(Scatter(None, 0), x, b.broadcast(indices, (20, 3)), updates)

    def after(b):
        x, indices, updates = operands(b)
        writers = b.apply(LastWriters(9), b.reshape(indices, (20,)))
        rows = b.apply(Gather(0), updates, b.map(pw.MAX, writers, 0))
        return b.where(b.reshape(b.map(pw.LESS, writers, 0), (9, 1)), x, rows)

    assert_becomes(gather_scattered, before, after)


def test_many_single_elements_are_gathered_from_their_last_updates():
    def after(b):
        x, indices, updates = operands(b, 300, 3)
        numbers = b.broadcast(b.constant(np.arange(300)[:, None], INT32), (300, 3))
        writers = b.apply(Scatter(pw.MAX, 0), b.full((9, 3), -1, INT32), indices, numbers)
        written = b.apply(GatherElements(0), updates, b.map(pw.MAX, writers, 0))
        return b.where(b.map(pw.LESS, writers, 0), x, written)

    assert_becomes(
        gather_scattered, lambda b: b.apply(Scatter(None, 0), *operands(b, 300, 3)), after
    )


@pytest.mark.parametrize(
    ("combine", "count", "columns"), [(pw.ADD, 20, 1), (None, 2, 1), (None, 20, 3)]
)
def test_sums_few_rows_and_few_elements_stay_scatters(combine, count, columns):
    assert_stays(
        gather_scattered, lambda b: b.apply(Scatter(combine, 0), *operands(b, count, columns))
    )
