"""The rate is work over time: a program's stalls count, and the machine's do not."""

import math
import random
from dataclasses import replace

import pytest

from perfgate.judge import condense, judge_runs, latency_ms
from perfgate.judge.sequential import log_ratio
from perfgate.measure.bursts import MIN_BURSTS, WATCH, take_turns
from perfgate.records import Observation, Pair, SpeedStatus
from tests.bot.measure.stalling import Instance, Machine, Program, check, statuses
from tests.bot.runs import case, run

QUIET = Machine("gpu")


@pytest.fixture(autouse=True)
def seeded_turns():
    random.seed(0)


def exact(program):
    return Instance(program, QUIET, [1], random.Random(0))


@pytest.mark.parametrize(
    ("run_ms", "every"), [(0.5, 5), (0.5, 1500), (3, 20), (3, 300), (20, 3), (20, 50), (130, 20)]
)
@pytest.mark.parametrize("loss", [1, 0.15])
def test_periodic_stalls_are_slower_by_what_they_cost(run_ms, every, loss):
    status, change, _ = check(
        QUIET, Program(run_ms), Program(run_ms, every, loss), random.Random(0)
    )

    assert status is SpeedStatus.SLOWER
    assert change == pytest.approx(1 / (1 + loss) - 1, rel=0.15)


@pytest.mark.parametrize(
    "head", [Program(3, 100, 1), Program(3, 30, 1, at_random=True)], ids=["periodic", "random"]
)
def test_stalls_are_found_among_the_machines_own(head):
    assert statuses(Machine("cpu", 0.2, 300), head, 5) == {SpeedStatus.SLOWER: 5}


def test_stalls_that_the_base_shares_are_no_change_and_mended_ones_are_faster():
    stalling = Program(3, 40, 1)

    assert statuses(QUIET, stalling, 5, base=stalling) == {SpeedStatus.UNCHANGED: 5}
    assert statuses(QUIET, Program(3), 5, base=stalling) == {SpeedStatus.FASTER: 5}


@pytest.mark.parametrize(("pauses", "pause_ms"), [(0.2, 300), (2, 100)])
def test_the_machines_own_stalls_never_make_a_red(pauses, pause_ms):
    found = statuses(Machine("gpu", pauses, pause_ms), Program(), 120)

    assert found[SpeedStatus.SLOWER] == 0
    assert found[SpeedStatus.UNCHANGED] >= 0.95 * 120


def test_without_stalls_only_head_is_watched_and_the_pair_stays_short():
    base, head = exact(Program(15)), exact(Program(15))

    observations = take_turns([base, head], threshold=0.03)

    assert [len(each.latencies_ms) for each in observations] == [MIN_BURSTS] * 2
    assert base.spent_ms < 200
    assert head.spent_ms == pytest.approx(1000 * WATCH.least_s, abs=50)


def test_one_stall_is_followed_up_and_then_forgotten():
    head = Instance(Program(15), QUIET, [1] * 8 + [20] + [1] * 1000, random.Random(0))

    old, new = take_turns([exact(Program(15)), head], threshold=0.03)

    assert MIN_BURSTS < len(new.latencies_ms) <= 3 * MIN_BURSTS
    assert log_ratio(Pair(base=old, head=new)) == pytest.approx(0)


def test_stalls_too_long_to_wait_for_seven_count():
    instances = [exact(Program(15)), exact(Program(15, 10, 200))]

    old, new = take_turns(instances, threshold=0.03, patience_s=60)

    assert new.cut_short
    assert math.exp(log_ratio(Pair(base=old, head=new))) < 0.01


def test_a_rate_without_a_partner_has_its_stalls_too():
    observations = take_turns([exact(Program(3, 100, 1))], threshold=0.03)

    assert latency_ms(observations) == pytest.approx(6, rel=0.1)


def test_a_stored_run_keeps_what_its_stalls_cost():
    steady = Observation(latencies_ms=(1,) * 80)
    stalling = replace(steady, latencies_ms=((1,) * 9 + (11,)) * 8)
    measured = run(case(pairs=(Pair(base=steady, head=stalling),) * 8))

    for each in measured, condense(measured):
        speed = judge_runs([each]).cases[0].speed
        assert (speed.status, speed.rate_head) == ("slower", pytest.approx(500))
