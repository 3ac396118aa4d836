"""The speed rule keeps its error bounds, on recorded noise and on made-up trouble."""

import math
import random

import pytest

from perfgate.judge import sequential
from perfgate.records import Observation, Pair, SpeedStatus
from tests.bot.judge.simulation import BURSTS, CASES, measure, recorded, red_share, simulate


def share(results, wanted):
    return sum(status is wanted for status, _ in results) / len(results)


@pytest.mark.parametrize("device", ["gpu", "cpu"])
def test_at_most_one_in_a_hundred_clean_pull_requests_is_red(device):
    results = simulate(device, 0, trials=300 * CASES)
    assert red_share(results) <= 0.01
    assert share(results, SpeedStatus.UNCHANGED) >= 0.99


@pytest.mark.parametrize(("device", "change"), [("gpu", -0.04), ("cpu", -0.10)])
def test_99_percent_of_planted_drops_are_caught(device, change):
    assert share(simulate(device, change, trials=1000), SpeedStatus.SLOWER) >= 0.99


def test_faster_mirrors_slower():
    assert share(simulate("gpu", 0.05, trials=200), SpeedStatus.FASTER) >= 0.99


def test_a_real_drop_inside_the_threshold_is_not_slower():
    assert share(simulate("gpu", -0.015, trials=400), SpeedStatus.SLOWER) == 0


def test_the_bound_holds_where_noise_dwarfs_the_threshold():
    rng = random.Random(1)
    results = [measure(lambda: rng.gauss(0, 0.2)) for _ in range(100 * CASES)]
    assert red_share(results) <= 0.01


@pytest.mark.parametrize("bursts", [BURSTS, 1], ids=["workers", "commands"])
def test_a_half_speed_stretch_is_never_slower(bursts):
    rng = random.Random(2)

    def disturbed_pairs():
        """Turns in random order, on a clock that runs through one slow stretch."""
        clock, start = 0, rng.randrange(6 * bursts)
        stretch = range(start, start + rng.randrange(1, 20 * bursts))
        processes = rng.choice(recorded("gpu"))
        while True:
            sides = [(process, []) for process in rng.sample(processes, 2)]
            for burst in range(bursts):
                for process, latencies in rng.sample(sides, 2):
                    latencies.append(process[burst] * (2 if clock in stretch else 1))
                    clock += 1
            base, head = (Observation(latencies_ms=latencies) for _, latencies in sides)
            yield sequential.log_ratio(Pair(base=base, head=head))

    results = [measure(disturbed_pairs().__next__) for _ in range(1000)]
    assert share(results, SpeedStatus.SLOWER) == 0


@pytest.mark.parametrize(
    ("ratio", "expected"),
    [
        (1.0, (SpeedStatus.UNCHANGED, 3)),
        (0.98, (SpeedStatus.UNCHANGED, 3)),
        (0.5, (SpeedStatus.SLOWER, 8)),
        (1.1, (SpeedStatus.FASTER, 8)),
    ],
)
def test_a_command_that_prints_a_constant_is_decided(ratio, expected):
    assert measure(lambda: math.log(ratio)) == expected


def test_a_coarse_timer_does_not_turn_chance_into_proof():
    rng = random.Random(3)
    results = [
        measure(lambda: math.log(rng.choice((10, 11)) / rng.choice((10, 11))))
        for _ in range(100 * CASES)
    ]
    assert red_share(results) <= 0.01


def test_instances_that_settle_at_either_of_two_speeds_do_not_turn_chance_into_proof():
    rng = random.Random(4)

    def latency_us():
        return rng.gauss(rng.choice((319, 338)), 1)

    results = [measure(lambda: math.log(latency_us() / latency_us())) for _ in range(200 * CASES)]
    assert red_share(results) <= 0.01


def test_a_large_drop_needs_only_three_pairs():
    assert measure(iter([-0.2, -0.2001, -0.1999]).__next__) == (SpeedStatus.SLOWER, 3)


def test_noise_that_never_settles_ends_inconclusive_after_40_pairs():
    values = iter([-0.3, 0.26] * 20)
    assert measure(values.__next__) == (SpeedStatus.INCONCLUSIVE, 40)


def test_identical_sides_stop_at_the_first_pair_inside_the_threshold():
    assert sequential.is_settled([0.02], 0.03, CASES, identical=True)
    assert not sequential.is_settled([0.02], 0.03, CASES, identical=False)
    assert not sequential.is_settled([-0.05], 0.03, CASES, identical=True)


def test_more_cases_demand_more_proof():
    values = [-0.15, -0.18, -0.12, -0.165, -0.135]
    assert sequential.decide(values, 0.03, 1, identical=False) is SpeedStatus.SLOWER
    assert sequential.decide(values, 0.03, 400, identical=False) is SpeedStatus.INCONCLUSIVE


def test_the_interval_is_students():
    low, high = sequential.estimate([-0.01, 0.0, 0.01]).interval()
    margin = 4.3027 * 0.01 / math.sqrt(3)
    assert (low, high) == pytest.approx((math.expm1(-margin), math.expm1(margin)), rel=1e-4)


def test_bursts_are_paired_only_if_they_took_turns():
    base, head = Observation(latencies_ms=(1, 2, 3)), Observation(latencies_ms=(3, 1, 2))
    assert sequential.log_ratio(Pair(base=base, head=head)) == pytest.approx(math.log(1.5))
    assert sequential.log_ratio(Pair(base=base, head=head, interleaved=False)) == 0
