"""The sweep's one issue: it speaks only when something fails or recovers."""

import itertools
import random

import pytest

from perfgate.records import LastSweep, Revision, RunKind, StoredLatency
from tests.bot.github.actions import schedule, workflow_dispatch, workflow_run
from tests.bot.github.fake_github import Fault
from tests.bot.runs import BASE, HEAD, NOON, case, checked, run, side

PIN = StoredLatency(commit=BASE, measured_at=NOON, latency_ms=1.0)
ISSUE = 8


def swept(name, *, wrong=False, change=0.0):
    return case(name, change, head=side(accuracy=checked(0.5 if wrong else 1e-6)), stored=PIN)


def sweep_of(commit, *cases, **fields):
    return run(*cases, kind=RunKind.SWEEP, head=Revision(commit=commit), **fields)


@pytest.fixture
def night(actions):
    """Publishes the sweep of the next commit: 111..., then 222..., and so on."""
    commits = (str(digit) * 40 for digit in itertools.count(1))

    def publish(*cases, **fields):
        commit = next(commits)
        return actions.publish(schedule(commit), sweep_of(commit, *cases, **fields))

    return publish


def news(github):
    return [comment["body"] for comment in github.comments_on(ISSUE)]


def test_a_clean_sweep_writes_only_the_summary(github, actions, night):
    assert (night(swept("a")).code, github.writes()) == (0, [])
    assert "nothing wrong" in actions.summary


def test_one_issue_follows_failures_and_recoveries(github, night):
    assert night(swept("a", wrong=True), swept("b")).code == 1
    issue = github.issues[ISSUE]
    assert "a-b1-fp32" in issue["body"]

    night(swept("a", wrong=True), swept("b"))
    assert (news(github), issue["state"]) == ([], "open")

    night(swept("a", wrong=True), swept("b", change=-0.1))
    (failed,) = news(github)
    assert "`b-b1-fp32`" in failed
    assert "a-b1-fp32" not in failed
    assert f"compare/{'2' * 40}...{'3' * 40}" in failed

    night(swept("a"), swept("b"))
    assert "Recovered" in news(github)[-1]
    assert issue["state"] == "closed"

    night(swept("a"), swept("b"))
    night(swept("a", wrong=True), swept("b"))
    assert "`5555555..6666666`" in news(github)[-1]
    assert (len(news(github)), list(github.issues), issue["state"]) == (3, [ISSUE], "open")
    assert github.statuses == []


def test_the_first_failure_gets_its_range_from_the_stores_last_sweep(github, night):
    night(swept("a", wrong=True), last_sweep=LastSweep(commit=BASE, started_at=NOON))

    assert "`ba5eba5..1111111`" in github.issues[ISSUE]["body"]


def test_an_issue_that_someone_closed_stays_closed_without_news(github, night):
    night(swept("a", wrong=True))
    github.issues[ISSUE]["state"] = "closed"

    night(swept("a", wrong=True))

    assert github.issues[ISSUE]["state"] == "closed"


def test_a_sweep_that_died_is_news_and_no_recovery(github, actions, night):
    night(swept("a", wrong=True))

    actions.publish(workflow_run("schedule", branch="main", conclusion="timed_out"))

    (told,) = news(github)
    assert "did not finish" in told
    assert "Recovered" not in told
    assert "a-b1-fp32" in github.issues[ISSUE]["body"]


def test_faults_after_the_write_double_neither_issue_nor_comment(github, night):
    github.faults += [Fault("POST", path, 502, after_effect=True) for path in ("issues$", "comm")]

    night(swept("a", wrong=True))
    night(swept("a"))

    assert (list(github.issues), len(news(github))) == ([ISSUE], 1)


def test_a_job_run_again_after_a_failed_edit_does_not_repeat_its_news(github, actions, night):
    night(swept("a", wrong=True))
    github.faults.append(Fault("PATCH", "issues", 500, times=5))
    recovered = sweep_of("2" * 40, swept("a"))

    codes = [actions.publish(schedule("2" * 40), recovered).code for _ in range(2)]

    assert (codes, len(news(github)), github.issues[ISSUE]["state"]) == ([3, 0], 1, "closed")


def test_our_issue_is_found_among_many_and_a_copy_is_not_taken_for_it(github, night):
    night(swept("a", wrong=True))
    copies = [github.add_issue("Copy", github.issues[ISSUE]["body"], "eve") for _ in range(150)]

    night(swept("a"))

    assert github.issues[ISSUE]["state"] == "closed"
    assert {copy["state"] for copy in copies} == {"open"}


def test_another_workflows_copy_does_not_supply_the_state(github, night):
    night(swept("a", wrong=True))
    ours = github.issues[ISSUE]
    failing = ours["body"]
    night(swept("a"))
    copy = github.add_issue("Copy", failing, ours["user"]["login"])

    night(swept("a", wrong=True))

    assert (ours["state"], copy["body"]) == ("open", failing)


@pytest.mark.integration
def test_a_thousand_failures_fit_and_are_remembered(github, night):
    names = random.Random(0)
    cases = [swept(f"{'模型' * 30}{names.getrandbits(32):x}", wrong=True) for _ in range(1000)]

    night(*cases)
    night(*cases)

    assert "Failing at 2222222" in github.issues[ISSUE]["body"]
    assert news(github) == []


def test_a_sweep_of_another_branch_leaves_the_issue_alone(github, actions):
    outcome = actions.publish(
        workflow_dispatch(BASE, "experiment"), sweep_of(BASE, swept("a", wrong=True))
    )

    assert (outcome.code, github.writes()) == (1, [])


def test_switched_off_issues_are_named(github, night):
    github.faults.append(Fault("POST", "issues", 410, "Issues are disabled for this repo"))

    outcome = night(swept("a", wrong=True))

    assert outcome.code == 3
    assert outcome.stderr.endswith("switch the repository's issues on\n")


@pytest.mark.parametrize(
    ("trigger", "options", "state"),
    [
        (schedule(), ["--expect-runner", "new"], "closed"),
        (schedule(), ["--runners", '[{"name": "new", "labels": "gpu"}]'], "closed"),
        (workflow_run("schedule", branch="main"), [], "closed"),
        (schedule(), ["--expect-runner", "new", "--expect-runner", "old"], "open"),
        (schedule(), [], "open"),
    ],
    ids=["not-expected", "not-listed", "not-in-a-whole-run", "absent", "one-of-several-jobs"],
)
def test_a_retired_runners_finding_leaves_the_issue(
    github, actions, night, trigger, options, state
):
    night(swept("a", wrong=True), runner="old")

    actions.publish(trigger, sweep_of(HEAD, swept("a"), runner="new"), options=options)

    issue = github.issues[ISSUE]
    assert (issue["state"], "on `old`, wrong" in issue["body"]) == (state, state == "open")
    assert any("No longer followed" in told for told in news(github)) == (state == "closed")
    assert not any("Recovered" in told for told in news(github))
