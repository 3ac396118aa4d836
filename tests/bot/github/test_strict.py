"""With `--strict`, what needs a look is red until it is accepted."""

import pytest

from perfgate.records import Revision
from tests.bot.github.actions import NUMBER, issue_comment, merge_group, workflow_run
from tests.bot.runs import HEAD, case, run

STRICT = ["--strict"]
DOUBTFUL = (case(), case("gone", head=None))
NEXT = "e" * 40


@pytest.mark.parametrize(("cases", "code"), [((case(),), 0), (DOUBTFUL, 1)])
def test_review_is_red_and_pass_is_not(github, actions, folder, cases, code):
    outcome = actions.publish(workflow_run(), run(*cases), options=STRICT)
    preview = folder.perfgate("publish", actions.artifacts(run(*cases)), "--dry-run", *STRICT)

    assert (outcome.code, preview.code) == (code, code)
    assert github.gate(HEAD) == ("success", "failure")[code]
    for text in ("This gate is strict", "/perfgate accept"):
        assert (text in github.only_comment(NUMBER)) == bool(code)


@pytest.mark.parametrize("cases", [DOUBTFUL, (case(change=-0.1),)])
def test_an_acceptance_opens_the_gate_and_holds_in_the_queue(github, actions, cases):
    github.permissions["ada"] = "write"
    actions.publish(workflow_run(), run(*cases), options=STRICT)

    actions.run(issue_comment(f"/perfgate accept {HEAD} looked at it"))
    actions.publish(merge_group(NEXT), run(*cases, head=Revision(commit=NEXT)), options=STRICT)

    assert (github.gate(HEAD), github.gate(NEXT)) == ("success", "success")
    assert "looked at it" in github.only_comment(NUMBER)


def test_a_later_commit_needs_another_look(github, actions):
    github.permissions["ada"] = "write"
    actions.publish(workflow_run(), run(*DOUBTFUL), options=STRICT)
    actions.run(issue_comment(f"/perfgate accept {HEAD} looked at it"))
    github.pulls[NUMBER]["head"]["sha"] = NEXT

    later = run(*DOUBTFUL, head=Revision(commit=NEXT))
    actions.publish(workflow_run(head=NEXT), later, options=STRICT)

    assert github.gate(NEXT) == "failure"
