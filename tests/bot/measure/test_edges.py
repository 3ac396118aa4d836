"""Edge inputs stay valid for the model."""

import ml_dtypes
import numpy as np
import pytest

from perfgate.measure.accuracy.edges import edge_feeds
from perfgate.zoo import InputSpec


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, np.int64])
def test_edges_keep_the_type_and_stay_inside_the_seeded_span(dtype):
    edges = edge_feeds({"x": np.array([-2, 7, 1], dtype), "y": np.array([5, 9, 6], dtype)}, {})
    values = {label: [x.tolist() for x in feeds.values()] for label, feeds in edges.items()}
    assert values == {"zeros": [[0, 0, 0], [5, 5, 5]], "extremes": [[-2, 7, -2], [5, 9, 5]]}
    assert all(x.dtype == dtype for feeds in edges.values() for x in feeds.values())


def test_masks_fixed_empty_and_scalar_inputs_stay():
    seeded = {
        "mask": np.array([1, 0, 1]),
        "flags": np.array([True, False]),
        "size": np.array([4, 8]),
        "empty": np.zeros((0, 3)),
        "scalar": np.array(2.5),
    }
    for feeds in edge_feeds(seeded, {"size": InputSpec(fill=[4, 8])}).values():
        assert all(np.array_equal(feeds[name], values) for name, values in seeded.items())
