"""Shards, runners and re-runs add up, whether they are published together or one by one."""

import random

import pytest

from perfgate.records import Failure, Revision, RunState, Shard
from tests.bot.github.actions import NUMBER, merge_group, pull_request, workflow_run
from tests.bot.runs import HEAD, case, pairs, run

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


def test_without_a_comment_the_check_run_remembers_the_red_runner(github, actions):
    for measured in (GPU, CPU):
        actions.publish(merge_group(HEAD), measured)

    assert (github.gate(HEAD), github.comments) == ("failure", {})


def test_deleting_the_comment_does_not_erase_a_red_result(github, actions):
    actions.publish(pull_request(), GPU)
    github.comments.clear()

    actions.publish(pull_request(), CPU)

    assert "H200" in github.only_comment(NUMBER)
    assert github.gate(HEAD) == "failure"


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
    assert "H200 did not report" in github.check_runs[0]["output"]["title"]


def test_an_unusable_gpu_is_a_red_gate_that_names_the_runner(github, actions):
    """Situation 24."""
    outcome = actions.publish(workflow_run(conclusion="failure"), BROKEN)
    actions.publish(workflow_run(), CPU)

    assert (github.gate(HEAD), outcome.code) == ("failure", 1)
    assert "gpu-box is unusable: CUDA driver" in github.check_runs[0]["output"]["title"]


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


def test_a_run_of_uncommitted_changes_is_replaced_and_not_pooled(github, actions):
    dirty = Revision(commit=HEAD, dirty=True)
    actions.publish(pull_request(), run(case(change=-0.2), head=dirty, minutes=5))

    outcome = actions.publish(pull_request(), run(case(), head=dirty))

    assert "neither pooled nor recorded" in outcome.stderr
    assert github.gate(HEAD) == "success"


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


def test_a_ledger_too_small_for_all_cases_keeps_the_red_one(github, actions):
    names = random.Random(0)
    clean = [case(f"{names.getrandbits(1024):x}") for _ in range(300)]
    red = case("slow", pairs=pairs(-0.2, count=12))
    actions.publish(pull_request(), run(*clean, red))

    actions.publish(pull_request(), run(*clean, case("slow", pairs=pairs(count=3)), minutes=9))

    assert github.gate(HEAD) == "failure"
    assert "`slow-b1-fp32` is" in github.only_comment(NUMBER)
