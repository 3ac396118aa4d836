"""Budgets: head against a fixed limit."""

from dataclasses import replace

import pytest

from perfgate.judge import judge_runs
from perfgate.judge.budgets import wants_usage_for_budget
from perfgate.judge.condense import condense
from perfgate.records import Budget, Budgeted, Usage
from perfgate.render import advice, render_markdown
from tests.bot.runs import RULES, acceptance_of, case, run, side


def budgeted(name, limit):
    return replace(RULES, budgets=(Budget(name=Budgeted(name), limit=limit),))


def taking(name, value, rules):
    if name == "size":
        return side(rules=rules, model_bytes=value)
    return side(
        rules=rules, usages=(Usage(**{"p99_ms" if name == "p99" else "peak_bytes": value}),)
    )


def change(name, base, head):
    rules = budgeted(name, 100)
    return case(base=base and taking(name, base, rules), head=taking(name, head, rules))


@pytest.mark.parametrize(
    ("name", "base", "head", "status", "verdict"),
    [
        ("size", 90, 100, "within", "pass"),
        ("size", 120, 90, "within", "pass"),
        ("size", 90, 101, "over", "fail"),
        ("size", None, 101, "over", "fail"),
        ("size", 120, 120, "already_over", "review"),
        ("size", 120, 121, "over", "fail"),
        ("p99", 95, 105, "over", "fail"),
        ("p99", 110, 120, "already_over", "review"),
        ("p99", 110, 150, "over", "fail"),
        ("p99", 90, None, "unmeasured", "review"),
        ("peak_memory", 110, 112, "already_over", "review"),
        ("peak_memory", 110, 130, "over", "fail"),
    ],
)
def test_head_is_held_to_the_budget(name, base, head, status, verdict):
    measured = run(change(name, base, head))
    report = judge_runs([measured])

    (row,) = report.cases
    assert (row.budgets[0].status, row.verdict) == (status, verdict)
    assert judge_runs([condense(measured)]).cases[0].budgets == row.budgets
    assert verdict == "pass" or "budget" in advice.next_step(row, report.kind)


@pytest.mark.parametrize(
    ("limit_ms", "rate_change", "status"),
    [(1.1, 0, "within"), (0.5, 0, "already_over"), (0.5, -0.2, "over"), (1.01, -0.02, "over")],
)
def test_p50_is_the_time_of_a_run(limit_ms, rate_change, status):
    each = side(rules=budgeted("p50", limit_ms))

    (row,) = judge_runs([run(case(change=rate_change, base=each, head=each))]).cases

    assert row.budgets[0].status == status


def test_a_change_cannot_raise_its_own_budget():
    base, head = (
        taking("size", 90, budgeted("size", 100)),
        taking("size", 150, budgeted("size", 200)),
    )

    report = judge_runs([run(case(base=base, head=head))])

    assert report.verdict == "fail" and "size budget raised" in report.notes[0]
    assert "size is 150 B, over its budget of 100 B" in render_markdown(report)
    assert "90 B to 150 B" in render_markdown(report)


@pytest.mark.parametrize(("size", "verdict"), [(150, "review"), (151, "fail")])
def test_an_acceptance_covers_what_it_saw(size, verdict):
    accepted = acceptance_of(change("size", 90, 150))

    assert judge_runs([run(change("size", 90, size))], acceptances=[accepted]).verdict == verdict


def test_a_p99_over_its_budget_is_measured_again():
    assert wants_usage_for_budget(change("p99", 90, 110))
    assert not wants_usage_for_budget(change("p99", 90, 95))


@pytest.mark.parametrize(
    ("head", "shown"),
    [(2_788_012, "2,788,000 B to 2,788,012 B"), (697_000, "2.788 MB to 697 kB (-75.0%)")],
)
def test_a_change_of_size_never_reads_as_none(head, shown):
    report = judge_runs([run(change("size", 2_788_000, head))])

    assert f"size went from {shown}" in render_markdown(report)
