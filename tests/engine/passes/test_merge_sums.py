import pytest

from perfgate_engine.passes.merge_sums import merge_sums
from tests.engine.graphs import plan_of
from tests.engine.kernel_cases import CASES
from tests.engine.passes.expect import assert_becomes, assert_stays


def test_two_convolutions_and_their_biases_become_one():
    def before(b):
        return b.add(*(b.biased(b.conv(b.x(2, n, 3, 3), 24, 1)) for n in (8, 16)))

    def after(b):
        return b.biased(b.conv(b.concat([b.x(2, n, 3, 3) for n in (8, 16)], 1), 24, 1))

    assert_becomes(merge_sums, before, after)


def test_a_strided_one_gives_the_pixels_that_it_reads_if_it_is_large(monkeypatch):
    def before(b):
        return b.add(b.conv(b.x(1, 8, 5), 16, 1, stride=2), b.conv(b.x(1, 8, 3), 16, 1))

    def after(b):
        return b.conv(b.concat([b.slice(b.x(1, 8, 5), 2, 0, None, 2), b.x(1, 8, 3)], 1), 16, 1)

    assert_stays(merge_sums, before)
    monkeypatch.setattr("perfgate_engine.passes.merge_sums.MIN_STRIDED_SIZE", 0)
    assert_becomes(merge_sums, before, after)


@pytest.mark.parametrize(
    ("shape", "size", "options"),
    [
        ((1, 8, 6), 3, {}),
        ((1, 8, 2), 1, {"pad": 1}),
        ((1, 8, 4), 1, {"groups": 2}),
        ((1, 16, 4), 1, {}),
        ((1, 4, 4), 1, {}),
        ((1, 8, 1), 1, {}),
    ],
    ids=["a window", "padding", "groups", "more channels", "half a vector", "a broadcast"],
)
def test_other_convolutions_stay_apart(shape, size, options):
    def build(b):
        return b.add(b.conv(b.x(1, 8, 4), 16, 1), b.conv(b.x(*shape), 16, size, **options))

    assert_stays(merge_sums, build)


def test_so_does_one_with_another_reader():
    def build(b):
        first, second = (b.conv(b.x(1, 8, 4), 16, 1) for _ in range(2))
        return b.add(first, second), second

    assert_stays(merge_sums, build)


def test_a_shortcut_without_a_stride_costs_no_step():
    steps = plan_of(CASES["convolutions_whose_results_are_added"][0], "cuda", "fp16").steps
    assert [step.kind for step in steps][:5] == ["copy", "conv", "conv", "window", "conv"]
    assert "by [24x24x1x1]" in steps[4].summary.description
