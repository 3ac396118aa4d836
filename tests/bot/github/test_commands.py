"""`/perfgate accept` and `/perfgate rerun`, and how far an acceptance reaches."""

import random
import re

import pytest

from perfgate.records import Failure, Revision
from tests.bot.github.actions import (
    NUMBER,
    QUEUE_BRANCH,
    RUN_ID,
    as_html,
    issue_comment,
    merge_group,
    pull_request,
    workflow_run,
)
from tests.bot.runs import BASE, HEAD, case, run, side

ACCEPT = f"/perfgate accept {HEAD} the fix is worth it"
NEXT = "e" * 40


@pytest.fixture(autouse=True)
def red_pull_request(github, actions):
    github.permissions |= {"ada": "write"}
    actions.publish(workflow_run(), run(case(change=-0.1), case("other")))


def bodies(github):
    return [comment["body"] for comment in github.comments_on(NUMBER)]


def on_next(*cases):
    return run(*cases, head=Revision(commit=NEXT))


def test_the_line_in_a_red_comment_can_be_pasted(github, actions):
    (line,) = re.findall(r"^/perfgate accept .*$", github.only_comment(NUMBER), re.MULTILINE)

    outcome = actions.run(issue_comment(line.replace("REASON", "@org/team said so")))

    body = github.only_comment(NUMBER)
    assert (github.gate(HEAD), github.reactions, outcome.code) == ("success", ["+1"], 0)
    assert "Accepted by <code>ada</code>" in as_html(body)
    assert "<code>@org/team said so</code>" in as_html(body)
    assert "/perfgate accept" not in body


@pytest.mark.parametrize("command", [ACCEPT, "/perfgate rerun", "/perfgate nonsense"])
@pytest.mark.parametrize("permission", ["read", "none"])
def test_a_command_needs_write_access(github, actions, command, permission):
    github.permissions["eve"] = permission
    before = bodies(github)

    actions.run(issue_comment(command, "eve"))

    assert (github.gate(HEAD), github.reruns, github.reactions) == ("failure", [], ["-1"])
    assert bodies(github) == before


@pytest.mark.parametrize(
    "trigger",
    [
        issue_comment(ACCEPT, action="edited"),
        issue_comment(ACCEPT, issue={"number": NUMBER}),
        issue_comment(f"> {ACCEPT}"),
        issue_comment("/perfgates rerun"),
        issue_comment(""),
    ],
    ids=["edited", "plain-issue", "quoted", "other-word", "empty"],
)
def test_what_is_no_command_costs_no_request(github, actions, trigger):
    github.traffic.clear()

    assert (actions.run(trigger).code, github.traffic) == (0, [])


@pytest.mark.parametrize(
    ("command", "reply"),
    [
        (f"/perfgate accept {NEXT} fine", f"the newest commit is {HEAD}"),
        (f"/perfgate accept {HEAD[:3]} fine", "the newest commit is"),
        (f"/perfgate accept {HEAD}", "accept SHA REASON"),
        ("/perfgate", "accept SHA REASON"),
    ],
)
def test_a_wrong_command_gets_one_reply(github, actions, command, reply):
    for _ in range(2):
        actions.run(issue_comment(command))

    _, answer = bodies(github)
    assert reply in answer
    assert github.gate(HEAD) == "failure"


@pytest.mark.parametrize("command", [ACCEPT, "/perfgate rerun"])
def test_a_push_that_slips_in_before_a_command_voids_it(github, actions, command):
    github.pulls[NUMBER]["head"]["sha"] = NEXT

    actions.run(issue_comment(command))

    assert "no results for eeeeeee yet" in bodies(github)[-1]
    assert (github.gate(HEAD), github.gate(NEXT), github.reruns) == ("failure", None, [])


@pytest.mark.parametrize(
    ("cases", "gate"),
    [
        ([case(change=-0.1), case("other")], "success"),
        ([case(change=-0.2), case("other")], "failure"),
        ([case(change=-0.1), case("other", -0.05)], "failure"),
    ],
    ids=["the-same", "worse", "another-case"],
)
@pytest.mark.parametrize(
    "trigger",
    [
        workflow_run(head=NEXT),
        merge_group(NEXT),
        workflow_run("merge_group", NEXT, branch=QUEUE_BRANCH),
    ],
    ids=["next-push", "queue", "relayed-queue"],
)
def test_an_acceptance_covers_what_was_shown_and_no_more(github, actions, trigger, cases, gate):
    actions.run(issue_comment(ACCEPT))
    github.pulls[NUMBER]["head"]["sha"] = NEXT

    actions.publish(trigger, on_next(*cases))

    assert github.gate(NEXT) == gate


def test_an_acceptance_does_not_follow_its_commit_into_another_pull_request(github, actions):
    actions.run(issue_comment(ACCEPT))
    github.add_pull(8, HEAD, BASE)

    actions.publish(pull_request(number=8), run(case(change=-0.1), case("other"), minutes=5))

    assert "Not recommended" in github.only_comment(8)


def test_a_crash_is_not_offered_for_acceptance_and_cannot_be_accepted(github, actions):
    github.pulls[NUMBER]["head"]["sha"] = NEXT
    actions.publish(
        workflow_run(head=NEXT),
        on_next(case(head=side(failure=Failure(cause="crashed"))), case("b")),
    )
    assert "/perfgate accept" not in github.only_comment(NUMBER)

    actions.run(issue_comment(f"/perfgate accept {NEXT} please"))

    assert "nothing to accept" in bodies(github)[-1]
    assert github.gate(NEXT) == "failure"


def test_an_acceptance_does_not_excuse_a_missing_runner(github, actions):
    again = run(case(change=-0.1), case("other"), minutes=5)
    actions.publish(workflow_run(), again, options=["--expect-runner", "absent"])

    actions.run(issue_comment(ACCEPT))

    assert github.gate(HEAD) == "failure"


def test_with_too_many_results_to_keep_an_acceptance_counts_from_the_re_run(
    github, actions, monkeypatch
):
    monkeypatch.setattr("perfgate.github.packing.MAX_OVERFLOW_COMMENTS", 0)
    names = random.Random(0)
    cases = [case(change=-0.1), *(case(f"{names.getrandbits(1024):x}") for _ in range(300))]
    actions.publish(workflow_run(), run(*cases, minutes=1))

    actions.run(issue_comment(ACCEPT))
    assert "`/perfgate rerun` applies it" in bodies(github)[-1]

    actions.publish(workflow_run(run_attempt=2), run(*cases, minutes=2))
    assert github.gate(HEAD) == "success"


def test_rerun_starts_the_measuring_run_again_and_says_if_it_cannot(github, actions):
    actions.run(issue_comment("/perfgate rerun\r\nThe runner was busy."))
    assert (github.reruns, github.reactions) == ([RUN_ID], ["+1"])

    actions.run(issue_comment("/perfgate rerun", comment_id=2))
    assert "already running" in bodies(github)[-1]


def test_a_re_run_is_awaited_and_published_without_any_event(github, actions, tmp_path):
    github.runs[RUN_ID] = workflow_run().payload["workflow_run"]
    ahead = [{}, {"run_attempt": 2, "status": "queued"}, {"status": "completed"}]
    github.before_request = lambda sent: (
        sent.path.endswith(f"/runs/{RUN_ID}") and ahead and github.runs[RUN_ID].update(ahead.pop(0))
    )
    actions.variables["GITHUB_OUTPUT"] = str(tmp_path / "output")
    command = issue_comment("/perfgate rerun")

    actions.run(command, "--wait")
    assert ((tmp_path / "output").read_text(), ahead) == (f"run={RUN_ID}\n", [])

    again = run(case(change=-0.1), case("other"), minutes=9)
    actions.publish(command, again, options=["--run", RUN_ID])
    published = github.only_comment(NUMBER)
    assert "Pooled with 1 earlier run" in published

    actions.publish(workflow_run(run_attempt=2), again)  # where the event does come
    assert published.count("Pooled with 1") == github.only_comment(NUMBER).count("Pooled with 1")


def test_a_re_run_that_never_ends_leaves_the_gate_pending(github, actions, monkeypatch):
    monkeypatch.setattr("perfgate.github.rerun.PATIENCE_S", 90)
    actions.run(issue_comment(ACCEPT))
    github.runs[RUN_ID] = workflow_run(run_attempt=2, status="queued").payload["workflow_run"]

    outcome = actions.run(issue_comment("/perfgate rerun", comment_id=2), "--wait")

    assert (outcome.code, github.gate(HEAD)) == (3, "pending")
