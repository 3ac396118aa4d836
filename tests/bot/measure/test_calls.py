"""The inputs that whole calls get, and the outputs that a soak keeps."""

import numpy as np
import pytest

from perfgate.backends.worker.calls import Caller
from perfgate.system.arrays import write_arrays


def fed(tmp_path, own, other, count):
    seen = []
    write_arrays(tmp_path / "other.npz", other)
    caller = Caller(lambda feeds: seen.append(feeds) or {}, own)
    caller.vary(tmp_path / "other.npz")
    caller.time(count)
    assert seen.pop() is own, "an instance that keeps a call's inputs is left with the timed ones"
    return seen


def test_no_two_calls_have_the_same_inputs_and_every_value_is_one_of_the_zoos(tmp_path):
    ids, mask = np.arange(4000).reshape(2, -1), np.ones((2, 2000), bool)

    seen = fed(tmp_path, {"mask": mask, "ids": ids}, {"mask": mask, "ids": -ids}, 300)

    assert len({each["ids"].tobytes() for each in seen} | {ids.tobytes()}) == 301
    assert all((abs(each["ids"]) == ids).all() and each["mask"].all() for each in seen)


@pytest.mark.parametrize(
    ("own", "other"),
    [([1.0, 2.0], [1.0, 2.0]), ([1.0, 2.0], [3.0]), ([], []), (1.0, 2.0), (["a"], ["b"])],
    ids=["equal", "another shape", "empty", "a scalar", "text"],
)
def test_inputs_keep_their_shape_and_type(tmp_path, own, other):
    own = np.array(own)

    seen = fed(tmp_path, {"x": own}, {"x": np.array(other)}, 4)

    assert {(each["x"].shape, each["x"].dtype) for each in seen} == {(own.shape, own.dtype)}


def test_a_model_that_refuses_mixed_inputs_is_timed_on_its_own(tmp_path):
    own, seen = {"offsets": np.array([0, 1, 2])}, []
    write_arrays(tmp_path / "other.npz", {"offsets": np.array([5, 6, 7])})

    def call(feeds):
        assert (np.diff(feeds["offsets"]) > 0).all()
        return seen.append(feeds) or {}

    caller = Caller(call, own)
    caller.vary(tmp_path / "other.npz")
    caller.time(5)

    assert len(seen) >= 5 and all(each is own for each in seen)


@pytest.mark.parametrize(
    "odd",
    [{"y": [1, 2.5]}, {"y": [1, np.nan]}, {"y": [1.0]}, {"z": [1.0, 2]}],
    ids=["a value", "NaN", "a shape", "a name"],
)
def test_one_odd_output_is_kept_though_rounding_follows_it_in_the_same_buffer(odd):
    buffer, ages = np.zeros(2), iter(range(100))

    def call(feeds):
        age = next(ages)
        buffer[:] = 1, 2 + age * 1e-9
        return {name: np.array(x) for name, x in odd.items()} if age == 30 else {"y": buffer}

    caller = Caller(call, {})
    caller.time_and_watch(100)

    np.testing.assert_equal(caller.farthest, odd)
