"""Which errors a sensitive model explains."""

import numpy as np
import pytest

from perfgate.judge import compare_outputs
from perfgate.judge.conditioning import is_magnified_rounding
from perfgate.records import OutputError, Rules

RULES = Rules(threshold=0.03, l2=1e-4, worst=5e-4, mismatch=0)
TYPICAL = {"l2": 5e-5, "mismatch": 0.05}


def of_shape(*shape):
    (error,) = compare_outputs({"y": np.ones(shape)}, {"y": np.ones(4)}, RULES)
    return {"problem": error.problem, "rank": error.rank}


@pytest.mark.parametrize(
    ("error", "shift", "expected"),
    [
        pytest.param({"l2": 9e-4}, {"l2": 5e-4}, True, id="ten times as sensitive"),
        pytest.param({"l2": 1.5e-3}, {"l2": 5e-4}, False, id="more than that explains"),
        pytest.param({"l2": 1.2e-4}, {"l2": 8e-5}, False, id="as sensitive but for chance"),
        pytest.param({"l2": 1.5}, {"l2": 1}, True, id="no one answer"),
        pytest.param({"mismatch": 0.1}, {"mismatch": 0.08}, False, id="the usual ties"),
        pytest.param(of_shape(3, 3), of_shape(5), False, id="rank"),
        pytest.param({"mismatch": 0.3}, {"mismatch": 0.2}, True, id="ties"),
        pytest.param({"mismatch": 0.3}, {"mismatch": 0}, False, id="no ties"),
        pytest.param(of_shape(3), of_shape(5), True, id="counts"),
        pytest.param(of_shape(3), {"l2": 1}, False, id="a wrong shape"),
        pytest.param({"problem": "has NaN"}, {"problem": "has NaN"}, False, id="NaN"),
    ],
)
def test_an_error_is_excused_as_far_as_the_reference_moves(error, shift, expected):
    measured = ([OutputError(name="y", **each)] for each in (error, shift, TYPICAL))
    assert is_magnified_rounding(*measured, RULES) is expected


def test_a_steady_typical_output_does_not_excuse_any_error():
    measured = ([OutputError(name="y", l2=l2)] for l2 in (0.5, 0.01, 0))
    assert not is_magnified_rounding(*measured, RULES)
