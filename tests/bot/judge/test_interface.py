"""What of a new file's interface breaks a caller."""

import onnx
import pytest

from perfgate.judge import judge_runs
from perfgate.judge.interface import interface_changes
from perfgate.records import InterfaceChange, Verdict
from perfgate.render import render_markdown
from tests.bot.runs import acceptance_of, case, run

USUAL = "(float[batch, 8] x) => (float[batch, 8] y, float[batch, 8] z)"


def model(signature, opset=17, ir=9):
    return onnx.parser.parse_model(
        f'<ir_version: {ir}, opset_import: ["": {opset}]> g {signature} {{ y = Relu(x) }}'
    )


@pytest.mark.parametrize(
    ("old", "new", "description", "breaks"),
    [
        ("batch, 8] x", "1, 8] x", "axis 0 (batch) of input x is now fixed at 1", True),
        ("8] x", "width] x", "axis 1 of input x is no longer fixed at 8", False),
        ("8] x", "9] x", "axis 1 of input x goes from 8 to 9", True),
        ("8] y", "8, 1] y", "output y goes from [batch, 8] to [batch, 8, 1]", True),
        ("(float", "(float16", "input x goes from float to float16", True),
        ("] x", "] pixels", "input x is renamed to pixels", True),
        ("] x", "] x, int64 rate", "input rate is new", True),
        (", float[batch, 8] z", "", "output z is removed", True),
        ("] z", "] z, float extra", "output extra is new", False),
        (
            "y, float[batch, 8] z",
            "z, float[batch, 8] y",
            "the outputs now come in the order z, y",
            True,
        ),
    ],
)
def test_each_kind_of_change_is_named(old, new, description, breaks):
    changes = interface_changes(model(USUAL), model(USUAL.replace(old, new, 1)))

    assert changes == (InterfaceChange(description=description, breaks_callers=breaks),)


def test_versions_only_inform_and_names_of_axes_do_not_matter():
    changes = interface_changes(model(USUAL), model(USUAL.replace("batch", "N"), opset=21, ir=10))

    assert [(each.description, each.breaks_callers) for each in changes] == [
        ("opset goes from 17 to 21", False),
        ("IR version goes from 9 to 10", False),
    ]


def test_a_break_is_red_until_that_very_break_is_accepted():
    fixed, gone = (InterfaceChange(description=text, breaks_callers=True) for text in "ab")
    accepted = [acceptance_of(case(interface=(fixed,)))]

    def verdict(*changes, acceptances=accepted):
        return judge_runs([run(case(interface=changes))], acceptances=acceptances).verdict

    assert verdict(fixed, acceptances=()) is verdict(fixed, gone) is Verdict.FAIL
    assert verdict(fixed) is Verdict.REVIEW
    markdown = render_markdown(judge_runs([run(case(interface=(fixed,)))]))
    assert "would break its callers (a)" in markdown and "update its callers" in markdown
