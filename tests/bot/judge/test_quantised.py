"""The default limits of a quantised file, and of one that computes in 16 bits."""

from dataclasses import replace

import pytest

from perfgate.judge import judge_runs
from perfgate.records import AccuracyStatus, HalfFloat, OutputError, Quantisation
from tests.bot.runs import RULES, case, checked, run, side


def judged(l2, quantisation, rules=RULES, **fields):
    checks = tuple(replace(check, quantisation=quantisation) for check in checked(l2))
    return judge_runs([run(case(base=side(rules=rules), head=side(accuracy=checks), **fields))])


def status(*arguments, **fields):
    return judged(*arguments, **fields).cases[0].accuracy.status


def test_rounding_passes_and_the_report_states_the_limits():
    report = judged(0.015, Quantisation.STATIC)

    assert (report.cases[0].accuracy.status, report.cases[0].rules.l2) == ("pass", 0.04)
    assert "quantised file apply to net: 0.04 in L2" in report.notes[0]


def test_each_kind_of_file_has_its_own_limit():
    assert status(0.015, None) is AccuracyStatus.FAIL
    assert status(0.14, Quantisation.STATIC) is AccuracyStatus.FAIL
    assert status(0.14, Quantisation.DYNAMIC) is AccuracyStatus.PASS


def test_the_zoos_own_tolerance_stands():
    given = replace(RULES, given_limits=("l2",))

    assert status(0.015, Quantisation.STATIC, given) is AccuracyStatus.FAIL


def test_quantising_a_model_still_shows_as_a_change():
    moved = (OutputError(name="y", l2=0.01, worst=0.01),)

    assert status(0.015, Quantisation.STATIC, output_changes=moved) is AccuracyStatus.CHANGED


@pytest.mark.parametrize(
    ("half_float", "l2", "rules", "expected"),
    [
        (HalfFloat.FP16, 1e-3, RULES, "pass"),
        (HalfFloat.FP16, 0.03, RULES, "fail"),
        (HalfFloat.BF16, 0.03, RULES, "pass"),
        (HalfFloat.FP16, 1e-3, replace(RULES, given_limits=("l2",)), "fail"),
    ],
)
def test_a_16_bit_file_has_the_limits_of_its_own_precision(half_float, l2, rules, expected):
    checks = tuple(replace(check, half_float=half_float) for check in checked(l2))

    report = judge_runs([run(case(base=side(rules=rules), head=side(accuracy=checks)))])

    assert report.cases[0].accuracy.status == expected
    assert any("16-bit file apply to net" in note for note in report.notes) == (rules == RULES)
