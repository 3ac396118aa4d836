"""Refreshes and sweeps, against the pinned baseline."""

import itertools
from dataclasses import replace

import pytest

from perfgate.judge import is_steady, judge_runs, sweep_changes, wants_steadier_rate
from perfgate.records import Failure, Observation, RunKind, RunState, StoredLatency
from tests.bot.runs import BASE, HEAD, NOON, case, checked, observed, pairs, run, side

PIN = StoredLatency(commit=BASE, measured_at=NOON, latency_ms=1.0)
OLD_DRIVER = replace(PIN, environment_changes=("driver went from 570 to 580",))
GONE = side(failure=Failure(cause="no such commit"))


def refreshed(latencies):
    """The side that a refresh ends with, if its instances take these times."""
    measured = side()
    while wants_steadier_rate(measured):
        measured = side(observations=measured.observations + observed(next(latencies)))
    return measured


def alone(latency_ms):
    return side(observations=observed(*(latency_ms * (1 + step / 1000) for step in range(8))))


def sweep(*cases, **fields):
    return judge_runs([run(*cases, kind=RunKind.SWEEP, base=None, **fields)])


def test_a_quiet_refresh_stops_at_five_instances():
    measured = refreshed(itertools.cycle([1, 1.002, 0.999]))
    assert (len(measured.observations), is_steady(measured)) == (5, True)


@pytest.mark.parametrize(
    "latencies", [itertools.cycle([1, 1.5]), itertools.chain([2] * 3, itertools.repeat(1))]
)
def test_a_refresh_with_an_unsteady_rate_fails(latencies):
    report = judge_runs([run(case(base=None, head=refreshed(latencies)), kind=RunKind.BASELINE)])
    assert report.verdict == "fail"
    assert "is not steady" in report.reasons[0]


def test_a_machine_with_noisy_bursts_can_still_be_pinned():
    levels = (1, 1.1, 0.9, 1.05, 0.95)
    bursts = [Observation(latencies_ms=(0.85 * each, each, 1.15 * each)) for each in levels]
    assert is_steady(side(observations=bursts))
    assert not is_steady(side(observations=observed(*levels)))


@pytest.mark.parametrize(("old", "said"), [(alone(1.25), "by -20.3%"), (GONE, "no such commit")])
def test_a_refresh_reports_what_a_new_driver_cost(old, said):
    measured = case(base=old, head=alone(1.3), pairs=(), stored=OLD_DRIVER)
    report = judge_runs([run(measured, kind=RunKind.BASELINE)])
    assert report.verdict == "pass"
    assert "driver went from 570 to 580" in report.notes[0]
    assert said in report.notes[0]


@pytest.mark.parametrize(
    ("measured", "status"),
    [
        (case(stored=PIN), "unchanged"),
        (case(change=0.99**10 - 1, stored=PIN), "slower"),
        (case(pairs=pairs(base_ms=1.2), stored=OLD_DRIVER), "inconclusive"),
        (case(base=GONE, head=alone(1.0), stored=PIN), "unchanged"),
        (case(base=GONE, head=alone(1.1), stored=PIN), "slower"),
        (case(base=GONE, head=alone(1.1), stored=OLD_DRIVER), "no_baseline"),
        (case(base=None, head=alone(1.1)), "no_baseline"),
        (case(head=GONE, base=GONE, stored=PIN), "error"),
    ],
)
def test_a_sweep_judges_drift_from_the_pin(measured, status):
    assert sweep(measured).cases[0].speed.status == status


def swept(model, change=0.0, l2=1e-6, **fields):
    sides = {"base": side(accuracy=()), "head": side(accuracy=checked(l2))}
    return case(model, change, stored=PIN, **sides, **fields)


def named(findings):
    return [(finding.id, finding.kind) for finding in findings]


def test_only_new_failures_and_recoveries_are_changes():
    first = sweep_changes(None, sweep(swept("a", l2=0.1), swept("b")))
    assert (named(first.new), first.since) == ([("a-b1-fp32", "wrong")], None)
    again = sweep_changes(first.state, sweep(swept("a", l2=0.2), swept("b")))
    assert (again.new, again.recovered, again.since) == ((), (), HEAD)
    swapped = sweep_changes(again.state, sweep(swept("a"), swept("b", -0.1)))
    assert named(swapped.new) == [("b-b1-fp32", "slower")]
    assert named(swapped.recovered) == [("a-b1-fp32", "wrong")]
    assert sweep_changes(swapped.state, sweep(swept("a"), swept("b"))).state.findings == ()


@pytest.mark.parametrize(
    "silent",
    [
        sweep(state=RunState.RUNNER_BROKEN),
        sweep(swept("a"), runner="another"),
        sweep(swept("b"), patterns=("b",)),
        sweep(swept("a", pairs=pairs(count=2))),
    ],
    ids=["broken", "other runner", "other models", "inconclusive"],
)
def test_silence_is_no_recovery(silent):
    before = sweep_changes(None, sweep(swept("a", -0.1))).state
    after = sweep_changes(before, silent)
    assert after.recovered == ()
    assert before.findings[0] in after.state.findings


def test_a_deleted_case_and_a_mended_runner_recover():
    slow = sweep_changes(None, sweep(swept("a", -0.1))).state
    broken = sweep_changes(slow, sweep(state=RunState.RUNNER_BROKEN))
    assert named(broken.new) == [("", "incomplete")]
    assert sweep_changes(broken.state, sweep(swept("b"))).state.findings == ()
