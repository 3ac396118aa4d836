"""Each row that is not green says what to do next."""

import pytest

from perfgate.judge import judge_runs
from perfgate.records import Failure, OutputError
from perfgate.render import render_markdown, render_summary
from perfgate.render.advice import as_markdown
from tests.bot.runs import case, checked, run, side

BROKEN = side(failure=Failure(cause="no such operator"))
MOVED = (OutputError(name="y", l2=1),)


@pytest.mark.parametrize(
    ("fields", "step"),
    [
        ({"head": BROKEN}, "so that the model runs"),
        ({"head": BROKEN, "base": BROKEN}, "The base branch is broken too"),
        ({"base": BROKEN}, "The base cannot run this case"),
        ({"head": None}, "put it back in the zoo"),
        ({"pairs": ()}, "to settle its speed"),
        ({"head": side(accuracy=checked(0.5))}, "Fix the wrong output"),
        ({"head": side(accuracy=checked(shift=0))}, "Give the model real inputs"),
        ({"output_changes": MOVED}, "check its quality on real data"),
    ],
)
def test_the_comment_and_the_terminal_say_what_to_do(fields, step):
    report = judge_runs([run(case(**fields))])

    assert step in render_markdown(report).partition("What to do next")[2]
    assert step in render_summary(report).partition("Next, for")[2]


def test_a_green_report_has_no_advice():
    assert "What to do" not in render_markdown(judge_runs([run(case())]))


def test_advice_keeps_its_code_and_nothing_else_is_markup():
    assert (
        as_markdown("Set `a: b`, or ask @all about `c`.") == "Set `a: b`, or ask `@all` about `c`."
    )
