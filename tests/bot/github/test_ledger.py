"""Shards, runners and re-runs add up, whether they are published together or one by one."""

import random
from dataclasses import replace

import pytest

from perfgate.github.hidden import hide
from perfgate.github.ledger import Ledger
from perfgate.records import Failure, Revision, RunState, Shard
from tests.bot.github.actions import NUMBER, issue_comment, merge_group, pull_request, workflow_run
from tests.bot.github.fake_github import Fault
from tests.bot.runs import HEAD, acceptance_of, case, checked, pairs, run, side
from tests.e2e.project import wait_until

GPU = run(case(change=-0.2), runner="H200")
CPU = run(case(), runner="Xeon", target="cpu")
BROKEN = run(
    runner="gpu-box",
    state=RunState.RUNNER_BROKEN,
    failure=Failure(cause="CUDA driver version is insufficient"),
)


@pytest.mark.parametrize("batches", [[[GPU], [CPU]], [[CPU], [GPU]], [[GPU, CPU]]])
def test_two_runners_are_both_shown_and_the_gate_is_red_in_any_order(github, actions, batches):
    """Situation 23."""
    for batch in batches:
        outcome = actions.publish(pull_request(), *batch)

    body = github.only_comment(NUMBER)
    assert "🔴 `H200`" in body
    assert "✅ `Xeon`" in body
    assert (github.gate(HEAD), outcome.code) == ("failure", 1)


def test_without_a_comment_the_statuses_remember_the_red_runner(github, actions):
    for measured in (GPU, CPU):
        actions.publish(merge_group(HEAD), measured)

    assert (github.gate(HEAD), github.comments) == ("failure", {})


def test_deleting_the_comment_does_not_erase_a_red_result(github, actions):
    actions.publish(pull_request(), GPU)
    github.comments.clear()

    actions.publish(pull_request(), CPU)

    assert "An earlier result for this commit was red" in github.only_comment(NUMBER)
    assert github.gate(HEAD) == "failure"

    actions.publish(pull_request(attempt=2), run(case(), runner="H200", minutes=5))
    assert github.gate(HEAD) == "failure"

    github.permissions["ada"] = "write"
    actions.run(issue_comment(f"/perfgate accept {HEAD} it was a busy runner"))
    assert github.gate(HEAD) == "success"


def test_a_runner_that_measured_against_another_base_must_measure_again(github, actions):
    actions.publish(pull_request(), GPU)

    moved = Revision(commit="b" * 40)

    for runner in ("Xeon", "Graviton"):
        actions.publish(pull_request(), run(case(), runner=runner, base=moved))
        assert "Runner H200 did not report" in github.only_comment(NUMBER)

    actions.publish(pull_request(), run(case(), runner="H200", base=moved))
    assert github.gate(HEAD) == "success"


@pytest.mark.parametrize("content", [None, "{"], ids=["no report", "damaged report"])
def test_a_job_that_lost_its_report_keeps_the_gate_red_until_it_runs_again(
    github, actions, content
):
    if content:
        actions.project.write("report.json", content)
    actions.run(pull_request(), "report.json")

    actions.publish(pull_request(), CPU)
    assert github.gate(HEAD) == "failure"

    actions.publish(pull_request(attempt=2), run(case(), runner="H200"))
    assert github.gate(HEAD) == "success"


def test_running_the_posting_job_again_clears_what_went_wrong_in_it(github, actions):
    actions.run(workflow_run(), "not downloaded")

    actions.publish(workflow_run(), CPU)

    assert github.gate(HEAD) == "success"


def test_a_new_commit_starts_afresh(github, actions):
    actions.publish(pull_request(), GPU)
    fixed = github.pulls[NUMBER]["head"]["sha"] = "f" * 40

    actions.publish(pull_request(fixed), run(case(), runner="Xeon", head=Revision(commit=fixed)))

    assert (github.gate(HEAD), github.gate(fixed)) == ("failure", "success")


def test_the_gate_is_red_until_every_shard_is_there(github, actions):
    first, second = (
        run(case(f"net{index}"), shard=Shard(index=index, count=2), total_cases=2)
        for index in (1, 2)
    )

    actions.publish(pull_request(), first)
    assert github.gate(HEAD) == "failure"
    assert "missing shard 2/2" in github.only_comment(NUMBER)

    actions.publish(pull_request(), second)
    assert github.gate(HEAD) == "success"


def test_a_missing_runner_is_named(github, actions):
    options = ["--expect-runner", "Xeon", "--expect-runner", "H200"]

    actions.publish(workflow_run(conclusion="failure"), CPU, options=options)

    assert github.gate(HEAD) == "failure"
    assert "H200 did not report" in github.status(HEAD)["description"]


def test_an_unusable_gpu_is_a_red_gate_that_names_the_runner(github, actions):
    """Situation 24."""
    outcome = actions.publish(workflow_run(conclusion="failure"), BROKEN)
    actions.publish(workflow_run(), CPU)

    assert (github.gate(HEAD), outcome.code) == ("failure", 1)
    assert "gpu-box is unusable: CUDA driver" in github.status(HEAD)["description"]


def test_a_re_run_on_the_repaired_gpu_clears_the_gate(github, actions):
    actions.publish(workflow_run(conclusion="failure"), BROKEN)

    actions.publish(workflow_run(run_attempt=2), run(case(), runner="H200"))

    assert github.gate(HEAD) == "success"


def test_a_lucky_re_run_is_pooled_with_the_red_one(github, actions):
    """Situation 30."""
    actions.publish(workflow_run(), run(case(pairs=pairs(-0.08, count=12, noise=0.02))))

    lucky = run(case(pairs=pairs(0.0, count=3)), minutes=10)
    actions.publish(workflow_run(run_attempt=2), lucky)

    assert github.gate(HEAD) == "failure"
    assert "Pooled with 1 earlier run" in github.only_comment(NUMBER)


@pytest.mark.parametrize("dirty", [(True, True), (True, False), (False, True)])
def test_an_untracked_file_on_the_runner_does_not_let_a_re_run_erase_a_red_one(
    github, actions, dirty
):
    first, second = (Revision(commit=HEAD, dirty=each) for each in dirty)
    actions.publish(workflow_run(), run(case(pairs=pairs(-0.2, count=12)), head=first))

    lucky = run(case(pairs=pairs(count=3)), head=second, minutes=5)
    actions.publish(workflow_run(run_attempt=2), lucky)

    assert github.gate(HEAD) == "failure"
    assert "Pooled with 1 earlier run" in github.only_comment(NUMBER)


def test_publishing_a_report_again_changes_nothing(github, actions):
    actions.publish(pull_request(), GPU)
    before = github.only_comment(NUMBER)

    actions.publish(pull_request(), GPU)

    assert github.only_comment(NUMBER) == before


def test_a_cancelled_run_that_ends_late_does_not_undo_its_successor(github, actions):
    actions.publish(workflow_run(id=501), CPU)

    actions.publish(workflow_run(id=500, conclusion="cancelled"))

    assert github.gate(HEAD) == "success"


def test_a_damaged_ledger_is_passed_over(github, actions):
    github.add_comment(NUMBER, "<!-- perfgate -->\n<!-- perfgate:state:1 AAAA -->", github.login)

    outcome = actions.publish(pull_request(), CPU)

    assert "damaged" in outcome.stderr
    assert "OK to merge" in github.only_comment(NUMBER)


def many(count, change=0.0):
    """Cases whose names and timings do not compress."""
    draw = random.Random(count)
    return [
        case(f"{draw.getrandbits(512):x}", pairs=pairs(change, base_ms=draw.uniform(1, 9)))
        for _ in range(count)
    ]


@pytest.mark.integration
def test_400_rows_are_remembered_for_another_runner_a_re_run_and_an_acceptance(github, actions):
    github.permissions["ada"] = "write"
    actions.publish(pull_request(), run(*many(400, -0.2)))
    actions.publish(pull_request(), CPU)
    lucky = [replace(each, pairs=pairs(count=1)) for each in many(400)]
    actions.publish(pull_request(attempt=2), run(*lucky, minutes=9))

    report, *overflow = (comment["body"] for comment in github.comments_on(NUMBER))
    assert "399 more cases failed" in report
    assert overflow

    actions.run(issue_comment(f"/perfgate accept {HEAD} all 400"))
    assert github.gate(HEAD) == "success"


def test_400_green_rows_fit_the_one_comment(github, actions):
    draw = random.Random(0)

    def measured(index):
        base, head = (
            side(accuracy=checked(1e-6 * draw.random(), shift=draw.random() + 1)) for _ in "bh"
        )
        timings = pairs(noise=0.002 * draw.random(), base_ms=draw.uniform(1, 9))
        return case(f"net{index}", base=base, head=head, pairs=timings)

    actions.publish(pull_request(), run(*map(measured, range(400))))
    actions.publish(pull_request(), CPU)

    assert "`NVIDIA H200`: 400 cases" in github.only_comment(NUMBER)
    assert "OK to merge" in github.only_comment(NUMBER)


def test_a_lucky_re_run_does_not_erase_a_crash(github, actions):
    crashed = case(head=side(failure=Failure(cause="was killed by SIGSEGV", log="a long log")))
    actions.publish(workflow_run(), run(crashed, case("other")))

    for attempt in (2, 3):
        actions.publish(
            workflow_run(run_attempt=attempt), run(case(), case("other"), minutes=attempt)
        )

        assert f"crashed in 1 of {attempt} attempts" in github.only_comment(NUMBER)
        assert github.status(HEAD)["description"].startswith("Check results")


def test_comments_that_the_ledger_no_longer_needs_are_removed(github, actions):
    actions.publish(pull_request(), run(*many(400)))
    assert len(github.comments) > 1
    fixed = github.pulls[NUMBER]["head"]["sha"] = "f" * 40

    actions.publish(pull_request(fixed), run(case(), head=Revision(commit=fixed)))

    assert "OK to merge" in github.only_comment(NUMBER)


def test_a_ledger_too_long_for_any_comments_keeps_the_red_row(github, actions, monkeypatch):
    monkeypatch.setattr("perfgate.github.packing.MAX_OVERFLOW_COMMENTS", 0)
    red = case("slow", pairs=pairs(-0.2, count=12))
    actions.publish(pull_request(), run(*many(400), red))

    actions.publish(pull_request(), run(*many(400), case("slow", pairs=pairs(count=3)), minutes=9))

    assert github.gate(HEAD) == "failure"
    assert "`slow-b1-fp32` is" in github.only_comment(NUMBER)


@pytest.mark.integration
def test_calls_at_the_same_moment_take_turns(github, actions):
    """The first call is held at its comment until the others have asked for their turns."""
    runners = ("H200", "Xeon", "Graviton")

    def hold(sent):
        if sent.verb == "POST" and sent.path.endswith("/comments"):
            wait_until(lambda: sum("claim" in s["target_url"] for _, s in github.statuses) == 3)

    github.before_request = hold
    jobs = [
        actions.start(pull_request(), run(case(change=-0.2 * (name == "H200")), runner=name))
        for name in runners
    ]
    for job in jobs:
        job.communicate()

    assert all(f"`{name}`" in github.only_comment(NUMBER) for name in runners)
    assert github.gate(HEAD) == "failure"


def test_a_call_that_died_holds_up_only_the_next_one(github, actions, pauses):
    def go_down(sent):
        if "comments" in sent.path and not github.faults:
            github.faults += [Fault(verb, "", 502, times=99) for verb in ("GET", "POST")]

    github.before_request = go_down
    assert actions.publish(workflow_run(), CPU).code == 3
    github.faults[:], github.before_request = [], lambda sent: None

    waits = []
    for _ in range(2):
        pauses.clear()
        actions.publish(workflow_run(), CPU)
        waits.append(sum(pauses))

    assert (waits, github.gate(HEAD)) == ([90, 0], "success")


class TestAnotherWorkflowThatCommentsAsTheSameAccount:
    @pytest.fixture
    def accepted(self):
        """A comment whose state accepts the slowdown."""
        ledger = Ledger(commit=HEAD, runs=(CPU,), acceptances=(acceptance_of(*GPU.cases),))
        return f"<!-- perfgate -->\nEchoed from an outsider\n{hide(ledger)}"

    def test_cannot_supply_the_state_before_perfgate_has_any(self, github, actions, accepted):
        github.add_comment(NUMBER, accepted, github.login)

        outcome = actions.publish(workflow_run(), run(*GPU.cases))

        assert github.gate(HEAD) == "failure"
        assert "Xeon" not in github.only_comment(NUMBER)
        assert "perfgate did not write" in outcome.stderr

    def test_cannot_replace_it(self, github, actions, accepted):
        actions.publish(workflow_run(), run(*GPU.cases))
        (comment,) = github.comments.values()
        comment["body"] = accepted

        actions.publish(workflow_run(run_attempt=2), run(case(), minutes=5))

        assert github.gate(HEAD) == "failure"

    def test_cannot_bring_back_an_older_one(self, github, actions):
        actions.publish(pull_request(), CPU)
        green = github.only_comment(NUMBER)
        actions.publish(pull_request(), GPU)
        red = github.only_comment(NUMBER)
        github.comments.clear()
        for body in (green, red):
            github.add_comment(NUMBER, body, github.login)

        actions.publish(pull_request(), CPU)

        assert "🔴 `H200`" in github.only_comment(NUMBER)

    def test_cannot_carry_an_acceptance_to_the_queue(self, github, actions, accepted):
        github.add_comment(NUMBER, accepted, github.login)

        actions.publish(merge_group(HEAD), run(*GPU.cases))

        assert github.gate(HEAD) == "failure"

    def test_cannot_pass_for_the_last_release(self, github, actions, accepted):
        github.add_comment(NUMBER, accepted, github.login)["created_at"] = "2026-03-02T12:00:00Z"
        gate = {"name": "perfgate", "external_id": "perfgate", "head_sha": HEAD}
        github.check_runs.append(gate | {"completed_at": "2026-03-01T12:00:00Z"})

        actions.publish(workflow_run(), run(*GPU.cases))

        assert github.gate(HEAD) == "failure"
