"""Shards, runners and re-runs in one report."""

from dataclasses import replace

import pytest

from perfgate.errors import UsageError
from perfgate.judge import condense, judge_runs
from perfgate.records import (
    Failure,
    LastSweep,
    Observation,
    Pair,
    Revision,
    RunKind,
    RunState,
    Shard,
)
from perfgate.render import render_markdown
from tests.bot.runs import BASE, HEAD, NOON, case, checked, pairs, run, side

CRASHED = side(failure=Failure(cause="x"))
OTHER_SELECTIONS = [{"zoo": "other.yaml"}, {"suite": "other"}, {"patterns": ("other",)}]


def shard(index, *models, **fields):
    return run(*map(case, models), shard=Shard(index=index, count=2), total_cases=3, **fields)


def test_shards_merge_into_the_zoos_order():
    report = judge_runs([shard(2, "b"), shard(1, "a", "c", minutes=1)])
    assert ([row.model for row in report.cases], report.verdict) == (["a", "b", "c"], "pass")


def test_a_missing_shard_or_runner_fails():
    report = judge_runs([shard(1, "a", "c")], runners=["NVIDIA H200", "arm"])
    assert report.verdict == "fail"
    assert report.problems == (
        "Runner arm did not report.",
        "Runner NVIDIA H200 is missing shard 2/2.",
    )


def test_a_shard_with_no_case_of_its_own_is_no_problem():
    assert judge_runs([shard(1, "a", "b", "c"), shard(2)]).verdict == "pass"


def test_a_shard_can_be_judged_alone():
    assert judge_runs([shard(2)], partial=True).verdict == "pass"
    report = judge_runs([shard(1, "a", "c")], partial=True)
    assert (report.verdict, report.notes[0][:21]) == ("pass", "This is shard 1 of 2.")
    assert judge_runs([shard(1, state=RunState.INTERRUPTED)], partial=True).verdict == "fail"
    assert judge_runs([run()], partial=True).verdict == "fail"


def test_a_second_attempt_replaces_an_interrupted_shard():
    attempts = [shard(1, "a", "c"), shard(2, "b", state=RunState.INTERRUPTED)]
    assert judge_runs(attempts).verdict == "fail"
    assert judge_runs([*attempts, shard(2, "b", minutes=5)]).verdict == "pass"


@pytest.mark.parametrize("selection", OTHER_SELECTIONS, ids=str)
@pytest.mark.parametrize(
    "later", [[run(case("a"), minutes=1)], [shard(1, "a", "c", minutes=1), shard(2, "b")]]
)
def test_a_later_run_of_other_models_does_not_replace_a_red_one(selection, later):
    report = judge_runs([run(case("other", -0.2), minutes=-1, **selection), *later])
    assert (report.verdict, report.problems, report.earlier_runs) == ("fail", (), ())


@pytest.mark.parametrize("selection", OTHER_SELECTIONS, ids=str)
def test_a_shard_of_other_models_does_not_stand_in_for_a_missing_one(selection):
    report = judge_runs([shard(1, "x", "y", **selection), shard(1, "a", "c"), shard(2, "b")])
    assert report.problems == ("Runner NVIDIA H200 is missing shard 2/2.",)


def test_a_row_is_reproduced_with_its_own_runs_zoo():
    report = judge_runs([run(case("a", -0.2), zoo="a.yaml"), run(case("b"), zoo="b.yaml")])
    assert "--model a-b1-fp32 --target cuda --zoo a.yaml" in render_markdown(report)


def test_a_failure_that_the_last_sweep_lacked_needs_a_look_whichever_shard_ends_last():
    wrong, sweep = side(accuracy=checked(0.1)), LastSweep(commit=BASE, started_at=NOON)
    first = replace(shard(1), cases=(case("a", base=wrong, head=wrong),), last_sweep=sweep)
    assert judge_runs([first, shard(2, "b", "c", minutes=1)]).verdict == "review"


def test_a_later_run_of_one_case_is_an_attempt_at_it_wherever_the_case_is_listed():
    whole = run(case("first"), case(head=CRASHED))
    assert judge_runs([whole, run(case(), patterns=("net",), minutes=1)]).verdict == "review"


def test_a_clean_runner_does_not_hide_a_red_one():
    red, clean = run(case(change=-0.2)), run(case(), runner="EPYC", target="cpu", minutes=9)
    report = judge_runs([red, clean])
    assert report == judge_runs([clean, red])
    assert report.verdict == "fail"
    assert {each.name: each.verdict for each in report.runners} == {
        "EPYC": "pass",
        "NVIDIA H200": "fail",
    }


def test_two_targets_under_one_label_stay_apart():
    report = judge_runs([run(case(), runner="lab"), run(case(), runner="lab", target="cpu")])
    assert [row.runner for row in report.cases] == ["lab (cpu)", "lab (cuda)"]


@pytest.mark.parametrize(
    "other", [{"head": Revision(commit="f" * 40)}, {"base": Revision(commit="f" * 40)}]
)
def test_runs_of_other_commits_are_refused(other):
    with pytest.raises(UsageError, match=r"different \w+ commits"):
        judge_runs([run(case()), run(case(), **other)])


def test_a_check_and_a_sweep_are_refused_together():
    with pytest.raises(UsageError, match="a check and a sweep"):
        judge_runs([run(case()), run(case(), kind=RunKind.SWEEP)])


def test_a_lucky_rerun_is_pooled_with_the_red_one():
    red, lucky = run(case(change=-0.05)), run(case(pairs=pairs(count=3)), minutes=10)
    assert judge_runs([lucky]).verdict == "pass"
    for report in judge_runs([lucky, red]), judge_runs([red, lucky]):
        assert (report.verdict, report.cases[0].speed.pairs) == ("fail", 11)
        assert (report.runs, report.earlier_runs) == ((lucky,), (red,))


@pytest.mark.parametrize("head", [side(), CRASHED], ids=["the base alone", "both sides"])
@pytest.mark.parametrize(("change", "verdict"), [(-0.2, "fail"), (0, "review")])
def test_a_rerun_in_which_the_base_crashes_does_not_clear_a_proved_drop(head, change, verdict):
    rerun = run(case(base=CRASHED, head=head), case("other"), minutes=1)
    assert judge_runs([run(case(change=change), case("other")), rerun]).verdict == verdict


def test_enough_clean_pairs_outweigh_one_disturbed_run():
    reruns = [run(case(), minutes=index) for index in range(1, 4)]
    assert judge_runs([run(case(change=-0.05)), *reruns]).verdict == "pass"


def test_a_wrong_answer_outlives_a_rerun():
    rerun = run(case(), minutes=1)
    assert judge_runs([run(case(head=side(accuracy=checked(0.1)))), rerun]).verdict == "fail"


@pytest.mark.parametrize("role", ["base", "head"])
def test_a_lucky_rerun_does_not_erase_a_crash(role):
    crashed = run(case(**{role: CRASHED}))

    for first in crashed, condense(crashed):
        report = judge_runs([first, run(case(), minutes=1)])
        assert report.verdict == "review"
        assert f"{role} crashed in 1 of 2 attempts: {CRASHED.failure.cause}" in report.reasons[0]


def test_second_tries_count_among_the_attempts_of_all_runs():
    retried = case(head=side(crashes=(CRASHED.failure,), attempts=2))
    report = judge_runs([run(retried), run(retried, minutes=1), run(case(), minutes=2)])
    assert "crashed in 2 of 5 attempts" in report.reasons[0]


def test_a_rerun_clears_a_failed_download_and_a_broken_runner():
    unfetched = run(case(head=replace(CRASHED, prepared=False)))
    full_disk = run(case(head=CRASHED), state="runner_broken")
    for first in unfetched, full_disk:
        assert judge_runs([first, run(case(), minutes=1)]).verdict == "pass"


def test_a_run_met_twice_counts_once():
    once = run(case())
    assert judge_runs([once, once]) == judge_runs([once])


def test_uncommitted_changes_are_never_pooled():
    dirty = Revision(commit=HEAD, dirty=True)
    report = judge_runs([run(case(change=-0.5), head=dirty), run(case(), head=dirty, minutes=1)])
    assert (report.verdict, report.cases[0].speed.pairs) == ("pass", 8)


def test_a_condensed_run_is_judged_alike():
    bursts = Observation(latencies_ms=(1, 3, 1.5))
    slow = [Observation(latencies_ms=(1.1 + index / 1000, 3.6, 1.4)) for index in range(8)]
    measured = case(pairs=tuple(Pair(base=bursts, head=head) for head in slow))
    crashed = case("b", head=side(failure=Failure(cause="x", log="long")))
    full = run(measured, crashed)
    (old, _), (new, error) = (judge_runs([each]).cases for each in (full, condense(full)))
    assert new.speed.status == old.speed.status == "slower"
    assert new.speed.interval == pytest.approx(old.speed.interval, abs=1e-5)
    assert error.speed.failure == replace(crashed.head.failure, log="")
