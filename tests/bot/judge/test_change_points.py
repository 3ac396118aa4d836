"""Change points in series resampled from recorded noise."""

import random
from statistics import median

import numpy as np
import pytest

from perfgate.judge.change_points import find_change_points, main_drop
from tests.bot.judge.simulation import BURSTS, THRESHOLD, recorded


def flat(device, seed, commits=200):
    """Each commit's rate is that of one instance, the fewest that a stored run has."""
    rng = random.Random(seed)
    processes = recorded(device)[seed % len(recorded(device))]

    def rate():
        bursts = rng.choice(processes)
        start = rng.randrange(len(bursts) - BURSTS + 1)
        return 1000 / median(bursts[start : start + BURSTS])

    return np.array([rate() for _ in range(commits)])


def positions(rates):
    return [each.position for each in find_change_points(np.array(rates, float), THRESHOLD)]


def is_placed(seed):
    rates, step = flat("gpu", seed), random.Random(seed).randrange(5, 196)
    rates[step:] *= 0.97
    return positions(rates) in ([step - 1], [step], [step + 1])


def test_a_3_percent_step_is_placed_within_one_commit():
    assert all(map(is_placed, range(100)))


@pytest.mark.parametrize("device", ["gpu", "cpu"])
def test_at_most_1_in_100_flat_series_gets_a_change_point(device):
    assert sum(bool(positions(flat(device, seed))) for seed in range(300)) <= 3


def test_a_drop_that_was_soon_reverted_is_found_in_a_long_series():
    rates = flat("gpu", 0, commits=5000)
    rates[3000:3006] *= 0.95
    drop, rise = find_change_points(rates, THRESHOLD)
    assert (drop.position, rise.position) == (3000, 3006)
    assert (drop.change, rise.change) == pytest.approx((-0.05, 0.053), abs=0.005)


@pytest.mark.parametrize(
    ("rates", "expected"),
    [
        ([], []),
        ([100] * 50, []),
        ([100] * 3 + [50] * 3, [3]),
        ([100] * 20 + [50, 50] + [100] * 20, []),
        ([100] * 20 + [50], []),
        ([100] * 20 + [99.5] * 20, []),
        ([100, 100, 100, 101] * 10, []),
        ([100] * 10 + [np.nan] * 5 + [90] * 10, [15]),
        ([100] * 10 + [90] * 10 + [120] * 3, [10, 20]),
    ],
)
def test_only_a_level_that_lasts_and_matters_is_a_change(rates, expected):
    assert positions(rates) == expected


@pytest.mark.parametrize("device", ["gpu", "cpu"])
@pytest.mark.parametrize("commits_since", [2, 3, 4])
def test_a_drop_that_has_just_landed_is_never_blamed_on_an_earlier_commit(device, commits_since):
    landed, missed, exact = 60 - commits_since, 0, []
    for seed in range(100):
        rates = flat(device, seed, commits=60)
        rates[landed:] *= 0.9 if device == "gpu" else 0.5
        for step in find_change_points(rates, THRESHOLD)[-1:]:
            missed += not step.previous < landed <= step.latest
            exact.append(step.position == landed)
    assert missed == 0 and len(exact) > 50 and np.mean(exact) > 0.95


def test_a_step_whose_place_is_in_doubt_has_a_range_that_holds_it():
    def holds(seed):
        rates = 100 + np.random.default_rng(seed).normal(0, 1, 200)
        rates[120:] -= 2
        (step,) = find_change_points(rates, THRESHOLD)
        return step.previous < 120 <= step.latest, step.position == 120

    in_range, exact = np.sum([holds(seed) for seed in range(100)], axis=0)
    assert exact < 90 and in_range >= 98


def test_a_commit_between_two_levels_is_inside_the_range():
    (step,) = find_change_points(np.array([100.0] * 20 + [90] + [50] * 20), THRESHOLD)
    assert (step.previous, step.latest) == (19, 21)


@pytest.mark.parametrize(
    ("levels", "newest", "expected"),
    [
        ((100, 70, 67), [], 10),
        ((100, 70, 100, 95), [], 30),
        ((100, 140, 98, 90), [], 30),
        ((100, 96), [60], 20),
        ((100,), [], None),
    ],
)
def test_the_main_drop_is_the_largest_that_is_still_lost(levels, newest, expected):
    rates = np.array([*np.repeat(levels, 10), *newest], float)
    drop = main_drop(rates, find_change_points(rates, THRESHOLD), 100, THRESHOLD)
    assert (drop and drop.position) == expected
