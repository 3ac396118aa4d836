"""A suite that is slower as a whole, from the red gate to the merge."""

import pytest

from perfgate.records import Revision
from tests.bot.github.actions import NUMBER, as_html, issue_comment, merge_group, workflow_run
from tests.bot.runs import HEAD, case, run, suite

ACCEPT = f"/perfgate accept {HEAD} safer launches"
NEXT = "e" * 40


@pytest.fixture(autouse=True)
def maintainer(github):
    github.permissions["ada"] = "write"


@pytest.mark.parametrize(("queued", "gate"), [(-0.019, "success"), (-0.028, "failure")])
@pytest.mark.parametrize("options", [[], ["--strict"]])
def test_it_is_red_until_accepted_and_then_holds_in_the_queue(
    github, actions, queued, gate, options
):
    actions.publish(workflow_run(), run(*suite(-0.018)), options=options)
    red, before = github.only_comment(NUMBER), github.gate(HEAD)

    actions.run(issue_comment(ACCEPT))
    later = run(*suite(queued), head=Revision(commit=NEXT))
    actions.publish(merge_group(NEXT), later, options=options)

    assert "<p>Overall 1.8% slower (±0.2%) across 6 cases.</p>" in as_html(red)
    assert "/perfgate accept" in red
    assert (before, github.gate(HEAD), github.gate(NEXT)) == ("failure", "success", gate)
    assert "which was accepted" in github.only_comment(NUMBER)
    assert "/perfgate accept" not in github.only_comment(NUMBER)


def test_a_strict_gate_holds_a_likely_drop_until_it_is_accepted(github, actions):
    cases = (case(f"m{n}", -0.028 * (n % 2)) for n in range(6))
    actions.publish(workflow_run(), run(*cases), options=["--strict"])
    before = github.gate(HEAD)

    actions.run(issue_comment(ACCEPT))

    assert (before, github.gate(HEAD)) == ("failure", "success")


def test_deleting_the_comment_and_running_again_does_not_clear_it(github, actions):
    actions.publish(workflow_run(), run(*suite(-0.018)))
    github.comments.clear()

    actions.publish(workflow_run(), run(*suite(), minutes=1))

    assert github.gate(HEAD) == "failure"
