"""What version 0.1.0 left on GitHub, with a check run and with a status, is carried on whole.

Its pull request has two attempts on an H200 with an accepted slowdown, and a red row on a Xeon.
Its tracking issue has two wrong cases.
"""

import json
from pathlib import Path

import pytest

from perfgate.records import Revision, RunKind
from tests.bot.github.actions import (
    NUMBER,
    RUN_ID,
    issue_comment,
    merge_group,
    schedule,
    workflow_run,
)
from tests.bot.runs import HEAD, case, checked, pairs, run, side

LEFT = json.loads((Path(__file__).parents[2] / "golden/formats/github-v1.json").read_bytes())
NEXT = "e" * 40


@pytest.fixture(autouse=True, params=list(LEFT))
def left(request, github):
    left = LEFT[request.param]
    github.login, github.permissions["ada"] = left["author"], "write"
    github.add_comment(NUMBER, left["comment"], github.login)
    github.add_issue("perfgate: the sweep found failures", left["issue"], github.login)
    github.check_runs += left["check_runs"]
    github.statuses += map(tuple, left["statuses"])


def test_a_re_run_is_pooled_with_its_attempts(github, actions):
    actions.run(issue_comment("/perfgate rerun"))
    lucky = run(case("slow", pairs=pairs(count=3)), runner="Xeon", minutes=9)

    actions.publish(workflow_run(run_attempt=3), lucky)

    body = github.only_comment(NUMBER)
    assert (github.reruns, github.gate(HEAD)) == ([RUN_ID], "failure")
    assert all(text in body for text in ("🔴 `Xeon`", "`NVIDIA H200`", "exact GELU"))


def test_its_red_row_can_be_accepted(github, actions):
    actions.run(issue_comment(f"/perfgate accept {HEAD} this one too"))

    assert github.gate(HEAD) == "success"


@pytest.mark.parametrize("trigger", [workflow_run(head=NEXT), merge_group(NEXT)])
def test_its_acceptance_holds_for_the_next_commit(github, actions, trigger):
    github.pulls[NUMBER]["head"]["sha"] = NEXT

    actions.publish(trigger, run(case("accepted", -0.1), head=Revision(commit=NEXT)))

    assert github.gate(NEXT) == "success"


def test_its_issue_tells_of_a_recovery_and_not_of_the_known_failure(github, actions):
    still_wrong = case("b", head=side(accuracy=checked(0.5)))

    actions.publish(schedule(), run(case("a"), still_wrong, kind=RunKind.SWEEP))

    (number,) = github.issues
    (told,) = (comment["body"] for comment in github.comments_on(number))
    assert "Recovered" in told and "a-b1-fp32" in told and "b-b1-fp32" not in told
