"""What tells a ruined model from a retrained one."""

import numpy as np
import pytest

from perfgate.judge.damage import stopped_following, surplus_items


@pytest.mark.parametrize("offset", [0, -100, 900])
def test_an_offset_hides_no_output_that_stopped_following(offset):
    random = np.random.default_rng(0)
    old, retrained = (
        tuple({"y": offset + row} for row in random.normal(size=(2, 16))) for _ in "ab"
    )
    dead = (old[0], old[0])

    assert [error.name for error in stopped_following(old, dead, "x")] == ["y"]
    assert not list(stopped_following(old, retrained, "x"))


def test_a_longer_sequence_has_an_item_too_many():
    two, three = ({f"y[{place}]": np.ones(1) for place in range(count)} for count in (2, 3))

    assert [error.name for error in surplus_items(two, three)] == ["y[2]"]
    assert not [*surplus_items(two, two), *surplus_items(three, two)]
