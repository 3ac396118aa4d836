"""From one run to its rows and verdict."""

from dataclasses import replace

import pytest

from perfgate.judge import judge_runs, rules_of, wants_another_pair
from perfgate.records import (
    BaselineMode,
    Failure,
    InputShape,
    LastSweep,
    ModelOrigin,
    OutputRule,
    RunState,
    StoredLatency,
)
from perfgate.zoo import parse_zoo, select_cases
from tests.bot.runs import BASE, NOON, RULES, case, checked, observed, pairs, run, side

CRASHED = side(failure=Failure(cause="segmentation fault"), accuracy=())
WRONG = side(accuracy=checked(0.1))
NEVER_RAN = side(backend="command", accuracy=())
STORED = StoredLatency(commit=BASE, measured_at=NOON, latency_ms=1.0)


def shaped(*shape, name="x"):
    return side(inputs=(InputShape(name=name, shape=shape),))


def zoo(text):
    return parse_zoo(f"models: [{{name: net, source: net.onnx, {text}}}]".encode(), "models.yaml")


def screened(latency_ms, **fields):
    head = side(observations=observed(*[latency_ms] * 3))
    return case(**{"head": head, "pairs": (), "stored": STORED, **fields})


@pytest.mark.parametrize(
    ("measured", "speed", "verdict"),
    [
        (case(), "unchanged", "pass"),
        (case(change=0.1), "faster", "pass"),
        (case(base=None), "new", "pass"),
        (case(base=WRONG, head=WRONG), "unchanged", "pass"),
        (case(base=shaped(1, 8), head=shaped(1, 8, name="renamed")), "unchanged", "pass"),
        (case(change=-0.1), "slower", "fail"),
        (case(head=WRONG), "unchanged", "fail"),
        (case(base=None, head=WRONG), "new", "fail"),
        (case(head=CRASHED), "error", "fail"),
        (case(base=None, head=CRASHED), "error", "fail"),
        (case(base=CRASHED, head=CRASHED), "error", "review"),
        (case(base=CRASHED), "no_baseline", "review"),
        (case(head=None), "removed", "review"),
        (case(pairs=()), "inconclusive", "review"),
        (case(base=None, head=NEVER_RAN), "inconclusive", "review"),
        (case(pairs=pairs(-0.5, count=2)), "inconclusive", "review"),
        (case(change=1, base=shaped(1, 128), head=shaped(1, 64)), "no_baseline", "review"),
        (case(change=1, head=side(backend="command")), "no_baseline", "review"),
        (case(change=1, head=side(backend="onnxruntime")), "no_baseline", "review"),
        (case(base=side(model_origin=ModelOrigin.UNPINNED)), "no_baseline", "review"),
    ],
)
def test_each_situation_has_its_status_and_leaves_other_rows_alone(measured, speed, verdict):
    report = judge_runs([run(case("other"), measured)])
    other, row = report.cases
    assert (row.speed.status, row.verdict, report.verdict) == (speed, verdict, verdict)
    assert other == judge_runs([run(case("other"))]).cases[0]
    assert len(report.reasons) == (verdict != "pass")


def test_change_is_the_ratio_of_the_rates_and_lies_in_its_interval():
    (row,) = judge_runs([run(case(change=-0.06, batch=32))]).cases
    assert (row.speed.rate_base, row.speed.rate_head) == pytest.approx((32000, 30080), rel=1e-5)
    assert row.speed.change == pytest.approx(row.speed.rate_head / row.speed.rate_base - 1)
    assert row.speed.interval[0] < row.speed.change < row.speed.interval[1]


@pytest.mark.parametrize(
    ("broken", "problem"),
    [
        (run(case(), state=RunState.INTERRUPTED), "was interrupted"),
        (run(state=RunState.RUNNER_BROKEN, failure=Failure(cause="no GPU")), "H200 is unusable"),
        (run(), "No case ran"),
        (run(case(base=CRASHED, head=CRASHED)), "No case ran"),
        (run(case(head=side(accuracy=()), pairs=())), "No case ran"),
        (run(case(base=None, head=NEVER_RAN)), "No case ran"),
        (run(case(base=CRASHED, head=NEVER_RAN)), "No case ran"),
        (run(case(), total_cases=2), "only 1 of 2 cases"),
    ],
)
def test_an_incomplete_run_cannot_pass(broken, problem):
    report = judge_runs([broken])
    assert report.verdict == "fail"
    assert problem in report.problems[0]


def test_a_change_that_breaks_the_only_case_is_told_by_its_row():
    report = judge_runs([run(case(head=CRASHED))])
    assert (report.verdict, report.problems) == ("fail", ())
    assert CRASHED.failure.cause in report.reasons[0]


def test_no_run_or_an_outside_problem_fails():
    assert judge_runs([]).verdict == "fail"
    assert judge_runs([run(case())], problems=["The job died."]).reasons == ("The job died.",)


def test_a_case_that_does_not_gate_is_shown_and_leaves_the_verdict_alone():
    ungated = side(rules=replace(RULES, gate=False))
    report = judge_runs([run(case(change=-0.5, base=ungated, head=ungated))])
    assert (report.cases[0].speed.status, report.verdict) == ("slower", "pass")


@pytest.mark.parametrize(
    ("loosened", "noted"),
    [
        ({"threshold": 0.5}, "threshold from 3% to 50%"),
        ({"l2": 1.0}, "l2 tolerance from 0.0001 to 1"),
        ({"gate": False}, "gate switched off"),
        ({"accuracy": False}, "accuracy switched off"),
        ({"outputs": (OutputRule(name="y", compare="ignore"),)}, "y from tensor to ignore"),
    ],
)
def test_a_change_cannot_loosen_its_own_gate(loosened, noted):
    head = replace(WRONG, rules=replace(RULES, **loosened))
    report = judge_runs([run(case(change=-0.1, head=head))])
    (row,) = report.cases
    assert (row.speed.status, row.accuracy.status, report.verdict) == ("slower", "fail", "fail")
    assert noted in report.notes[0]


def test_tightening_is_not_noted_and_a_new_case_uses_its_own_rules():
    strict = side(rules=replace(RULES, threshold=0.01))
    lenient = replace(WRONG, rules=replace(RULES, l2=0.2, worst=0.2))
    report = judge_runs([run(case(change=-0.02, head=strict), case("b", base=None, head=lenient))])
    assert (report.verdict, report.notes) == ("pass", ())


def test_a_trusted_zoo_overrides_the_rules_that_an_artifact_claims():
    forged = replace(WRONG, rules=replace(RULES, threshold=0.9, l2=9, worst=9, gate=False))
    artifact = [run(case(change=-0.1, base=replace(forged, accuracy=()), head=forged))]
    assert judge_runs(artifact).verdict == "pass"
    report = judge_runs(artifact, trusted={"models.yaml": zoo("threshold: 5%")})
    assert (report.cases[0].speed.status, report.cases[0].accuracy.status) == ("slower", "fail")
    assert report.verdict == "fail"


def test_a_case_of_the_trusted_zoo_cannot_be_left_out():
    report = judge_runs([run(case())], trusted={"models.yaml": zoo("batch: [1, 64]")})
    assert report.problems == ("Runner NVIDIA H200 did not report on net-b64-fp32.",)


def test_limits_follow_the_precision_unless_the_zoo_gives_them():
    cases = select_cases(zoo("precision: [fp32, tf32, fp16, bf16]"))
    assert [rules_of(each).l2 for each in cases] == [1e-4, 1e-2, 2e-2, 6e-2]
    (own,) = map(rules_of, select_cases(zoo("tolerance: {l2: 0.1}, outputs: {y: {compare: topk}}")))
    assert (own.l2, own.worst, own.mismatch, own.comparison("y")) == (0.1, 0.5, 0, "topk")


@pytest.mark.parametrize(("failing", "verdict"), [((), "review"), (("net-b1-fp32",), "pass")])
def test_a_known_failure_needs_a_look_if_the_last_sweep_lacked_it(failing, verdict):
    sweep = LastSweep(commit=BASE, started_at=NOON, failing=failing)
    assert judge_runs([run(case(base=WRONG, head=WRONG), last_sweep=sweep)]).verdict == verdict


def test_the_same_code_on_both_sides_is_said():
    assert "same code" in judge_runs([run(case(), same_code=True)]).notes[0]


@pytest.mark.parametrize(
    ("measured", "speed", "wants_pair"),
    [
        (screened(1.02), "unchanged", False),
        (screened(2.0), "inconclusive", True),
        (screened(0.5), "inconclusive", True),
        (screened(2.0, pairs=pairs(0)), "unchanged", False),
        (screened(2.0, pairs=pairs(-0.5)), "slower", False),
    ],
)
def test_a_stored_run_only_screens(measured, speed, wants_pair):
    (row,) = judge_runs([run(measured, baseline=BaselineMode.STORED)]).cases
    assert (row.speed.status, wants_another_pair(measured, 1)) == (speed, wants_pair)


@pytest.mark.parametrize("stored", [None, replace(STORED, environment_changes=("new driver",))])
def test_a_screen_without_a_comparable_run_has_no_baseline(stored):
    (row,) = judge_runs([run(screened(1, stored=stored), baseline=BaselineMode.STORED)]).cases
    assert (row.speed.status, row.speed.rate_head) == ("no_baseline", 1000)


@pytest.mark.parametrize(
    "fields", [{"base": None}, {"head": CRASHED}, {"head": side(backend="command")}]
)
def test_no_pair_is_wanted_where_none_could_be_judged(fields):
    assert wants_another_pair(case(pairs=()), 1)
    assert not wants_another_pair(case(pairs=(), **fields), 1)


def test_one_pair_is_enough_only_for_the_same_fingerprint():
    one, same = pairs(count=1), side(fingerprint="abc")
    assert not wants_another_pair(case(base=same, head=same, pairs=one), 1)
    assert wants_another_pair(case(base=same, head=side(fingerprint="abd"), pairs=one), 1)
    assert wants_another_pair(case(pairs=one), 1)
