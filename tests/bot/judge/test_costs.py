"""Compile time, memory, step count and p99: when they are shown, and when they gate."""

import random
from dataclasses import replace

import pytest

from perfgate.judge import condense, judge_runs, rules_of
from perfgate.judge.costs import wants_another_usage
from perfgate.records import Cost, CostLimit, CostStatus, Plan, Usage, Verdict
from perfgate.zoo import parse_zoo, select_cases
from tests.bot.runs import RULES, acceptance_of, case, pairs, run, side

MIB = 1 << 20


def limited(**limits):
    chosen = (CostLimit(cost=Cost(name), growth=growth) for name, growth in limits.items())
    return replace(RULES, cost_limits=tuple(chosen))


def costing(field, old, new, rules=RULES):
    def own(values):
        if field == "steps":
            return side(plan=Plan(steps=values[0]), usages=(Usage(),), rules=rules)
        return side(usages=tuple(Usage(**{field: value}) for value in values), rules=rules)

    return case(base=own(old), head=own(new))


def judged(measured, **options):
    (row,) = judge_runs([run(measured)], **options).cases
    return [change.status for change in row.costs], row.verdict


GROWN = {
    "steps": ("steps", [50], [100]),
    "peak_memory": ("peak_bytes", [100 * MIB], [200 * MIB]),
    "compile_time": ("compile_s", [1.0] * 8, [2.0] * 8),
    "p99": ("p99_ms", [1.0] * 8, [2.0] * 8),
    "whole_call": ("call_ms", [1.0] * 8, [2.0] * 8),
}


@pytest.mark.parametrize("cost", GROWN)
def test_a_cost_that_at_most_doubles_informs_and_gates_only_past_its_own_threshold(cost):
    informed = ([CostStatus.MOVED], Verdict.PASS)
    assert judged(costing(*GROWN[cost])) == informed
    assert judged(costing(*GROWN[cost], limited(**{cost: 1.5}))) == informed
    gated = costing(*GROWN[cost], limited(**{cost: 0.5}))
    assert judged(gated) == ([CostStatus.EXCEEDED], Verdict.FAIL)
    assert judge_runs([condense(run(gated))]).verdict is Verdict.FAIL


@pytest.mark.parametrize(
    ("field", "old", "felt", "unfelt"),
    [
        ("compile_s", 0.1, 0.4, 0.3),
        ("peak_bytes", 10 * MIB, 50 * MIB, 40 * MIB),
        ("p99_ms", 0.2, 1.5, 1.0),
        ("call_ms", 0.02, 0.2, 0.1),
    ],
)
def test_by_default_a_cost_fails_once_it_has_doubled_and_grown_enough_to_be_felt(
    field, old, felt, unfelt
):
    grown = costing(field, [old] * 12, [felt] * 12)

    assert judged(grown) == ([CostStatus.EXCEEDED], Verdict.FAIL)
    assert judge_runs([condense(run(grown))]).verdict is Verdict.FAIL
    assert judged(costing(field, [old] * 12, [unfelt] * 12))[1] is Verdict.PASS


def test_a_slower_run_is_not_counted_again_in_the_call_that_holds_it():
    def status(call_ms):
        measured = costing("call_ms", [1] * 12, [call_ms] * 12)
        return judged(replace(measured, pairs=pairs(-0.75)))[0]

    assert (status(4), status(9)) == ([CostStatus.MOVED], [CostStatus.EXCEEDED])


@pytest.mark.parametrize(
    ("change", "call_ms", "verdict"), [(9, 1.4, "fail"), (9, 1.2, "pass"), (0.5, 1.4, "pass")]
)
def test_a_rate_that_leaps_cannot_hide_a_slower_call(change, call_ms, verdict):
    measured = costing("call_ms", [1] * 12, [call_ms] * 12)

    assert judged(replace(measured, pairs=pairs(change)))[1] == verdict


@pytest.mark.parametrize("disturbed", [0.3, 0.55, 0.8])
def test_the_default_limits_hold_where_a_cost_flips_tenfold_by_chance(disturbed):
    draw = random.Random(0)

    def verdict():
        old, new = [], []
        while not old or wants_another_usage(costing("p99_ms", old, new)):
            for values in old, new:
                values.append(20 if draw.random() < disturbed else 2)
        return judged(costing("p99_ms", old, new))[1]

    assert {verdict() for _ in range(1000)} == {Verdict.PASS}


def test_a_threshold_above_the_default_is_a_loosening():
    measured = case(head=side(rules=limited(whole_call=4.0)))

    assert "whole_call threshold from 100% to 400%" in judge_runs([run(measured)]).notes[0]


def test_small_and_overlapping_differences_are_not_shown():
    assert judged(costing("compile_s", [0.05] * 3, [0.15] * 3))[0] == []
    assert judged(costing("peak_bytes", [900 * MIB], [920 * MIB]))[0] == []
    assert judged(costing("p99_ms", [1, 3, 1], [2, 2, 2]))[0] == []


def test_a_noisy_cost_that_looks_grown_is_measured_again_and_is_review_until_then():
    early = costing("p99_ms", [1] * 3, [2] * 3, limited(p99=0.1))

    assert wants_another_usage(early)
    assert judged(early) == ([CostStatus.UNDECIDED], Verdict.REVIEW)
    assert not wants_another_usage(costing("p99_ms", [1] * 3, [2, 2, 1], limited(p99=0.1)))
    assert not wants_another_usage(costing(*GROWN["p99"], limited(p99=0.1)))


def test_equal_sides_with_a_wild_p99_hardly_ever_fail():
    draw = random.Random(0)

    def verdict():
        old, new = ([draw.lognormvariate(0, 0.5) for _ in range(8)] for _ in range(2))
        return judged(costing("p99_ms", old, new, limited(p99=0.1)))[1]

    assert sum(verdict() is Verdict.FAIL for _ in range(1000)) <= 2


def test_an_acceptance_covers_the_cost_shown_and_no_higher_one():
    shown, worse = (costing("steps", [50], [n], limited(steps=0.0)) for n in (60, 61))
    acceptances = [acceptance_of(shown)]

    assert judged(shown, acceptances=acceptances)[1] is Verdict.REVIEW
    assert judged(worse, acceptances=acceptances)[1] is Verdict.FAIL


def test_the_zoos_thresholds_become_limits_and_a_change_cannot_drop_its_own():
    zoo = parse_zoo(b"models: [{name: m, source: m.onnx, thresholds: {steps: 0%}}]", "models.yaml")
    measured = costing("steps", [50], [51], rules_of(*select_cases(zoo)))

    report = judge_runs([run(replace(measured, head=replace(measured.head, rules=RULES)))])

    assert report.verdict is Verdict.FAIL
    assert "steps threshold removed" in report.notes[0]


def test_a_doubled_cost_on_a_busy_machine_is_never_green():
    old = [0.54, 0.82, 1.02, 0.56, 1.83, 0.51, 0.93, 1.58, 0.74, 0.93, 0.64, 0.93]
    new = [1.3, 1.58, 1.93, 1.13, 2.38, 1.93, 2.09, 2.52, 1.33, 1.6, 1.28, 1.92]

    assert judged(costing("compile_s", old, new))[1] is Verdict.FAIL
    assert judged(costing("compile_s", [3, *old[1:]], new))[1] is Verdict.REVIEW
    assert judged(costing("compile_s", old, old[::-1]))[1] is Verdict.PASS
