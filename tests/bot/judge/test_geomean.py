"""The suite's rule keeps its error bounds on recorded noise, where a naive rule does not."""

import math
import random

import pytest

from perfgate.records import SpeedStatus
from tests.bot.judge.suite_simulation import (
    RECORDINGS,
    SUITE_THRESHOLD,
    check,
    naive_is_red,
    simulate,
)


def suites_red(outcomes):
    return sum(each.suite is SpeedStatus.SLOWER for each in outcomes)


@pytest.mark.integration
@pytest.mark.parametrize("recording", RECORDINGS)
@pytest.mark.parametrize("shape", [{}, {"per_model": 8, "alike": True}], ids=["apart", "alike"])
def test_at_most_two_of_2000_clean_pull_requests_are_red(recording, shape):
    outcomes = simulate(recording, 0, 2000, cases=40, **shape)

    assert sum(each.is_red for each in outcomes) <= 2 < sum(map(naive_is_red, outcomes))


@pytest.mark.integration
@pytest.mark.parametrize("recording", RECORDINGS)
def test_a_drop_of_one_and_a_half_percent_in_all_of_20_cases_is_red(recording):
    """Only `gpu` and `gpu-quiet` are of machines that nothing else was using."""
    outcomes = simulate(recording, -0.015, 1000, cases=20)

    assert suites_red(outcomes) >= (990 if recording in ("gpu", "gpu-quiet") else 800)


def made_up(rng, *, models, per_model=1, own=0.0, of_model=0.0, of_round=0.0, luck=0.0):
    """Cases whose pairs have noise of their own, of their model's, and of all cases' together."""

    def noise(deviation):
        return [rng.gauss(0, deviation) for _ in range(40)]

    everywhere = noise(of_round)
    for model in range(models):
        shared, shift = noise(of_model), rng.gauss(0, luck)
        for _ in range(per_model):
            parts = zip(noise(own), shared, everywhere, strict=True)
            yield str(model), iter([math.fsum(each) + shift for each in parts])


@pytest.mark.parametrize(
    "shape",
    [
        {"models": 2, "per_model": 5, "own": 0.003, "of_model": 0.02},
        {"models": 10, "own": 0.003, "of_round": 0.015},
        {"models": 5, "per_model": 2, "own": 0.002, "luck": 0.012},
    ],
    ids=["a model's process", "everyone's process", "a model's build"],
)
def test_what_cases_share_does_not_turn_the_suite_red(shape):
    rng = random.Random(0)
    outcomes = [check(made_up(rng, **shape)) for _ in range(300)]

    assert suites_red(outcomes) <= 3 < sum(naive_is_red(x, SUITE_THRESHOLD) for x in outcomes)


@pytest.mark.parametrize(("change", "least", "most"), [(-0.015, 90, 100), (-0.005, 0, 0)])
def test_more_pairs_prove_a_drop_past_the_threshold_and_no_smaller_one(change, least, most):
    rng = random.Random(0)
    outcomes = [check(made_up(rng, models=20, own=0.015), change) for _ in range(100)]

    assert least <= suites_red(outcomes) <= most
