"""From raw errors to an accuracy status."""

from dataclasses import replace

import numpy as np
import pytest

from perfgate.judge import judge_accuracy
from perfgate.judge.damage import stopped_following
from perfgate.records import AccuracyCheck, AccuracyStatus, Failure, OutputError, OutputRule
from tests.bot.runs import RULES, case, checked, side

MOVED = (OutputError(name="y", l2=1.4, worst=2),)


def status(head, base=None, rules=RULES, **fields):
    sides = {"head": side(accuracy=head), "base": side(accuracy=base or checked())}
    return judge_accuracy(case(**sides, **fields), rules).status


def with_errors(*errors):
    return (AccuracyCheck(errors=errors),)


def with_nans(share):
    return with_errors(OutputError(name="y", l2=0, mismatch=share, problem="has NaN"))


def test_the_limit_decides():
    assert status(checked(1e-4)) is AccuracyStatus.PASS
    assert status(checked(1.1e-4)) is AccuracyStatus.FAIL


@pytest.mark.parametrize(
    ("head", "base", "expected"),
    [
        (checked(0.1), checked(0.1), AccuracyStatus.KNOWN_FAILURE),
        (checked(0.102), checked(0.1), AccuracyStatus.CHANGED),
        (checked(0.124), checked(0.1), AccuracyStatus.CHANGED),
        (checked(0.126), checked(0.1), AccuracyStatus.FAIL),
        (checked(1.1e-4), checked(0.99e-4), AccuracyStatus.FAIL),
        (checked(), checked(0.1), AccuracyStatus.PASS),
        (with_nans(0.1), with_nans(0.1), AccuracyStatus.KNOWN_FAILURE),
        (with_nans(1.0), with_nans(0.1), AccuracyStatus.FAIL),
        (with_nans(0.1), checked(0.1), AccuracyStatus.FAIL),
        (with_errors(OutputError(name="z", l2=0.1)), checked(0.1), AccuracyStatus.FAIL),
        (checked(0.1, inputs="zeros"), checked(0.1), AccuracyStatus.FAIL),
    ],
)
def test_a_failure_is_known_only_if_the_base_fails_alike(head, base, expected):
    assert status(head, base) is expected


def test_a_reference_that_does_not_move_proves_nothing_but_can_still_refute():
    assert status(checked(shift=1e-7)) is AccuracyStatus.UNCHECKED
    assert status(checked(0.5, shift=1e-7)) is AccuracyStatus.FAIL


def test_one_constant_output_among_moving_ones_is_no_doubt():
    (check,) = checked()
    still = OutputError(name="shape", mismatch=0)
    assert status((replace(check, reference_shift=(*MOVED, still)),)) is AccuracyStatus.PASS


def test_a_broken_reference_is_unchecked():
    broken = (AccuracyCheck(reference_failure=Failure(cause="bad type")),)
    accuracy = judge_accuracy(case(head=side(accuracy=broken)), RULES)
    assert (accuracy.status, accuracy.failure.cause) == (AccuracyStatus.UNCHECKED, "bad type")


def test_a_model_that_agrees_only_with_itself_is_changed():
    assert status(checked(), output_changes=MOVED) is AccuracyStatus.CHANGED
    assert status(checked(), output_changes=checked()[0].errors) is AccuracyStatus.PASS
    assert status(checked(0.1), output_changes=MOVED) is AccuracyStatus.FAIL
    assert status(checked(0.1), checked(0.1), output_changes=MOVED) is AccuracyStatus.CHANGED


def test_a_check_that_was_not_asked_for_is_skipped():
    assert status(checked(0.5), rules=replace(RULES, accuracy=False)) is AccuracyStatus.SKIPPED
    command = side(backend="command", accuracy=())
    assert judge_accuracy(case(base=command, head=command), RULES).status is AccuracyStatus.SKIPPED


def test_a_check_that_was_asked_for_and_left_out_is_not_a_pass():
    assert status(()) is AccuracyStatus.UNCHECKED
    assert status(with_errors(OutputError(name="y", compare="ignore"))) is AccuracyStatus.UNCHECKED
    by_channels = replace(RULES, outputs=(OutputRule(name="y", compare="channels"),))
    assert status(checked(), rules=by_channels) is AccuracyStatus.UNCHECKED


def test_among_several_inputs_the_failing_one_is_named_and_its_error_kept():
    checks = checked() + checked(0.2, inputs="zeros") + checked(inputs="seed 1")
    accuracy = judge_accuracy(case(head=side(accuracy=checks)), RULES)
    assert accuracy.reason == "output y has L2 error 0.2 (limit 0.0001) on zeros"
    assert [error.l2 for error in accuracy.errors] == [0.2]


def test_a_failure_that_grows_with_a_new_model_file_fails_and_shows_both_errors():
    base, head = side(accuracy=checked(0.06)), side(accuracy=checked(0.073), model_sha256="new")

    accuracy = judge_accuracy(case(base=base, head=head), RULES)

    assert accuracy.status is AccuracyStatus.FAIL
    assert accuracy.reason == "output y has L2 error 0.073 (limit 0.0001), up from 0.06 on the base"


@pytest.mark.parametrize(
    ("l2", "control", "expected"),
    [(0.18, 1e-7, "fail"), (0.18, 0.14, "pass"), (0.02, 1e-7, "pass"), (0.18, None, "pass")],
)
def test_inside_a_wide_limit_the_bases_error_counts_too(l2, control, expected):
    checks = with_errors(OutputError(name="y", l2=l2, control=control))

    assert status(checks, rules=replace(RULES, l2=0.3)) == expected


def test_an_output_that_both_sides_lack_is_no_known_failure():
    lacking = with_errors(OutputError(name="y", l2=0), OutputError(name="z", problem="is missing"))

    accuracy = judge_accuracy(case(base=side(accuracy=lacking), head=side(accuracy=lacking)), RULES)

    assert accuracy.status is AccuracyStatus.UNCHECKED
    assert accuracy.reason.startswith("output z is missing, as on the base")


def test_an_output_whose_every_value_would_pass_is_named():
    (check,) = checked()
    faint = OutputError(name="score", l2=5e-5)

    assert status((replace(check, reference_shift=(*MOVED, faint)),)) is AccuracyStatus.UNCHECKED


def test_a_detector_that_no_longer_finds_anything_is_damaged():
    found, nothing = {"boxes": np.ones((3, 4))}, {"boxes": np.ones((0, 4))}

    assert list(stopped_following((found, found), (nothing, nothing), "the inputs"))
    assert not list(stopped_following((found, found), (found, nothing), "the inputs"))
