"""`publish --store` records the default branch's runs, and no others."""

import os

import pytest

from perfgate.records import Failure, Revision, RunKind, RunState
from perfgate.store import open_store
from tests.bot.github.actions import (
    FORK,
    NUMBER,
    issue_comment,
    merge_group,
    pull_request,
    push,
    workflow_dispatch,
    workflow_run,
)
from tests.bot.github.fake_github import Fault
from tests.bot.runs import BASE, HEAD, case, observed, run, side, suite

STORE = ["--store", "store"]
MERGED = "e" * 40


@pytest.fixture
def store(folder):
    with open_store(str(folder.root / "store"), folder.root, os.environ) as opened:
        yield opened


@pytest.mark.parametrize(
    "trigger", [push(), workflow_dispatch(), workflow_run("push", branch="main")]
)
def test_a_run_of_the_default_branch_is_recorded_once(github, actions, store, trigger):
    measured = run(case())

    for _ in range(2):
        actions.publish(trigger, measured, options=STORE)

    assert [each.id for each in store.runs()] == [measured.id]
    assert (github.gate(HEAD), github.comments, list(store.pins())) == ("success", {}, [])


@pytest.mark.parametrize(
    "trigger",
    [
        pytest.param(pull_request(), id="pull-request"),
        pytest.param(workflow_run(), id="relayed-pull-request"),
        pytest.param(workflow_run(branch="main", source=FORK), id="pull-request-from-main"),
        pytest.param(workflow_run("push", branch="main", source=FORK), id="forks-main"),
        pytest.param(merge_group(HEAD), id="queue"),
        pytest.param(push(branch="release"), id="other-branch"),
        pytest.param(push(MERGED), id="other-commit"),
    ],
)
def test_no_other_run_is_recorded(actions, folder, trigger):
    """Situation 6: what is never stored cannot become a baseline."""
    actions.publish(trigger, run(case()), options=STORE)

    assert not (folder.root / "store").exists()


@pytest.mark.parametrize(
    ("trigger", "kind", "is_recorded"),
    [
        (push(), RunKind.CHECK, True),
        (workflow_run("push", branch="main"), RunKind.CHECK, True),
        (workflow_dispatch(), RunKind.CHECK, False),
        (push(), RunKind.SWEEP, False),
    ],
)
def test_files_that_a_step_left_do_not_keep_a_push_out_of_the_store(
    actions, store, trigger, kind, is_recorded
):
    measured = run(case(), kind=kind, head=Revision(commit=HEAD, dirty=True))

    actions.publish(trigger, measured, options=STORE)

    assert len(list(store.runs())) == is_recorded


def test_an_unusable_gpu_leaves_nothing_in_the_store(github, actions, store):
    """Situation 24."""
    broken = run(state=RunState.RUNNER_BROKEN, failure=Failure(cause="no driver"))

    actions.publish(push(), broken, options=STORE)

    assert (github.gate(HEAD), list(store.runs())) == ("failure", [])


def test_a_refresh_is_pinned_by_the_posting_side(github, actions, store):
    steady = case(base=None, head=side(observations=observed(1.0, 1.001, 0.999, 1.0, 1.0)))
    refresh = run(steady, kind=RunKind.BASELINE, base=None)
    options = [*STORE, "--expect-runner", "not asked this time"]

    outcome = actions.publish(
        workflow_run("workflow_dispatch", branch="main"), refresh, options=options
    )

    assert [pin.run.id for pin in store.pins()] == [refresh.id]
    assert (outcome.code, github.writes()) == (0, [])


def test_a_merge_moves_the_baselines_of_the_accepted_cases_alone(github, actions, store):
    cases = [case("accepted", -0.1), case("other", -0.01)]
    github.permissions["ada"] = "admin"
    actions.publish(workflow_run(), run(*cases))
    actions.run(issue_comment(f"/perfgate accept {HEAD[:7]} needed"))
    # The queue merged it in one push with a later pull request.
    github.pulls[NUMBER] |= {"state": "closed", "merge_commit_sha": "d" * 40}
    github.comparisons[f"{BASE}...{MERGED}"] = {"commits": [{"sha": "d" * 40}, {"sha": MERGED}]}

    actions.publish(push(MERGED), run(*cases, head=Revision(commit=MERGED)), options=STORE)

    (pin,) = store.pins()
    assert [each.model for each in pin.run.cases] == ["accepted"]
    assert github.gate(MERGED) == "success"


@pytest.mark.parametrize(
    ("rest", "recovered", "moved"), [(0, 0, 3), (-0.013, 1, 3), (-0.02, 0, 9), (-0.02, 3, 9)]
)
def test_a_merge_moves_all_baselines_only_for_a_drop_beside_the_accepted_rows(
    github, actions, store, rest, recovered, moved
):
    """At the merge, the accepted rows that have `recovered` are just within their threshold."""

    def cases(within):
        rows = (case(f"slow{n}", -0.029 if n < within else -0.05) for n in range(3))
        return *rows, *suite(rest)

    github.permissions["ada"] = "admin"
    actions.publish(workflow_run(), run(*cases(0)))
    actions.run(issue_comment(f"/perfgate accept {HEAD[:7]} needed"))
    github.pulls[NUMBER] |= {"state": "closed", "merge_commit_sha": MERGED}
    github.comparisons[f"{BASE}...{MERGED}"] = {"commits": [{"sha": MERGED}]}

    merge = run(*cases(recovered), head=Revision(commit=MERGED))
    actions.publish(push(MERGED), merge, options=STORE)

    (pin,) = store.pins()
    assert (len(pin.run.cases), github.gate(MERGED)) == (moved, "success")


def test_the_run_is_recorded_even_if_github_is_down(github, actions, store):
    github.faults += [Fault(verb, "", 503, times=99) for verb in ("GET", "POST")]

    assert actions.publish(push(), run(case()), options=STORE).code == 3
    assert len(list(store.runs())) == 1


def test_the_gate_is_set_even_if_the_store_is_unusable(github, actions):
    outcome = actions.publish(push(), run(case()), options=["--store", "git:data@no-such-folder"])

    assert (github.gate(HEAD), outcome.code) == ("success", 3)
