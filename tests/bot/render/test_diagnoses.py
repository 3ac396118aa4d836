"""Causes and costs in the report."""

from dataclasses import replace

import cmarkgfm
import pytest

from perfgate.judge import condense, judge_runs
from perfgate.records import (
    Cost,
    CostLimit,
    Fault,
    FaultSearch,
    Plan,
    Slowdown,
    StepChange,
    Suspect,
    Usage,
)
from perfgate.render import render_markdown, render_summary
from tests.bot.runs import RULES, case, checked, run, side, suite

HOSTILE = "a|b @org/team <img> `x`"


def slower(model, change, node="conv1"):
    suspect = Suspect(
        change=StepChange.FUSION_LOST,
        kind="conv",
        places=49,
        nodes=(node, "relu1"),
        before=(f"conv of {node}",),
        after=("conv", "max"),
        before_ms=2.5,
        after_ms=3.25,
        share=0.9,
    )
    slowdown = Slowdown(suspects=(suspect,), unexplained=0.1, changed_code=("passes/fuse.py",))
    return case(model, change, slowdown=slowdown)


def wrong(model, node="pool1", **fields):
    fault = Fault(node=node, operator="MaxPool", error="output p has L2 error 0.2", **fields)
    return case(model, head=side(accuracy=checked(0.1)), fault_search=FaultSearch(fault=fault))


def markdown(*cases):
    return render_markdown(judge_runs([condense(run(*cases))]))


def test_a_slower_row_has_its_nodes_times_share_and_what_is_left():
    text = markdown(slower("net", -0.2))

    assert "20.0% slower (90% of it from a lost fusion at `conv1` and 48 more places)." in text
    assert (
        "| 90% | 2.5 ms | 3.25 ms | `conv1`, `relu1` | a lost fusion in 49 places, "
        "such as `conv of conv1` became `conv`, `max` |\n\n10% of the loss is unexplained."
    ) in text


@pytest.mark.parametrize(
    ("shares", "brief", "sentence"),
    [
        ({"spread": 0.8}, " (80% of it spread over all steps)", "80% of the loss is spread over"),
        ({"between": 0.8}, " (80% of it between the steps)", "80% of the loss lies between the"),
        (
            {"spread": 0.4, "diffuse": 0.4},
            " (80% of it spread over all steps or between them)",
            "40% of the loss is in no single step",
        ),
        (
            {"spread": 0.35, "between": 0.5},
            " (85% of it spread over all steps or between them)",
            "35% of the loss is spread over",
        ),
        ({}, "", "No step explains half of the loss."),
    ],
)
def test_a_table_that_explains_under_half_is_folded_away(shares, brief, sentence):
    whole = slower("net", -0.2).slowdown
    small = replace(whole, suspects=(replace(whole.suspects[0], share=0.13),), **shares)
    report = judge_runs([run(case("net", -0.2, slowdown=small))])

    shown, folded = render_markdown(report).split("<details>")[:2]

    assert f"is 20.0% slower{brief}." in shown
    for text in (shown, render_summary(report)):
        assert (sentence in text, "passes/fuse.py" in text) == (True, True)
        assert "lost fusion" not in text
    assert "explain 13% of the loss" in folded and "| 13% |" in folded


def test_the_cause_of_a_slower_suite_is_told_once():
    between = Slowdown(between=1, unexplained=0, changed_code=("cuda/modules.py",))
    cases = [case(name, change, slowdown=between) for name, change in [("a", -0.02), ("b", -0.05)]]
    vague = [case(name, -0.025, slowdown=Slowdown()) for name in "cde"]
    report = judge_runs([run(*cases, *vague, *suite(-0.02), slower("own", -0.1))])

    text, summary = render_markdown(report), render_summary(report)

    assert "**Why the suite is slower,** as `b-b1-fp32` shows." in text
    assert "The profile of `a-b1-fp32` agrees." in text
    assert "Why the suite is slower, as b-b1-fp32 shows: 100% of the loss lies" in summary
    assert (text.count("cuda/modules.py"), summary.count("cuda/modules.py")) == (1, 1)
    assert (text.count("**Why "), "**Why `own-b1-fp32` is slower.**" in text) == (2, True)


def told(change, before, after, **fields):
    suspect = Suspect(
        change=change, before=before, after=after, before_ms=1, after_ms=2, share=1, **fields
    )
    return markdown(case("net", -0.2, slowdown=Slowdown(suspects=(suspect,), unexplained=0)))


def test_long_steps_are_told_by_their_kinds_and_folded_in_full():
    copy, softmax = "pad, reshape, slice -> int8[4]", "add, reduce max, sub, exp -> float16[8x8]"
    after = (copy, "slice, mul, cast -> float16[8]", "matmul by [4x8], bias -> float16[8]", softmax)
    nodes = ("/attention/Add", "/attention/Softmax", "/attention/MatMul")
    before = (copy, "attention -> float16[8x4]")

    text = told(StepChange.FUSION_LOST, before, after, kind="attention", nodes=nodes)

    assert "from a lost fusion at `/attention/Softmax`)" in text
    assert ": `attention` became `pointwise`, `matmul+bias`, `reduce` |" in text
    assert "\n- attention -> float16[8x4]\n" in text
    assert f"\n+ {softmax}\n" in text
    assert copy not in text


@pytest.mark.parametrize(
    ("before", "after", "cell"),
    [
        (
            "exp -> float16[8]",
            "exp -> float32[8]",
            "`exp -> float16[8]` became `exp -> float32[8]`",
        ),
        (
            "dequantise, conv by int8[8x8x1x1], add, quantise -> int8[8]",
            "conv by [8x8x1x1], add, max -> float16[8]",
            "`conv+pointwise` became `conv+add+max`",
        ),
        ("exp -> int8[8] on a, 1", "exp -> int8[8] on b", "`exp on a, 1` became `exp on b`"),
        ("load, parse, run", "load, parse, run", ": `load, parse, run`"),
    ],
)
def test_shortening_keeps_what_differs_and_a_commands_own_names(before, after, cell):
    assert f"{cell} |" in told(StepChange.OTHER_STEPS, (before,), (after,))


def test_one_cause_that_hits_many_models_is_told_once_by_the_worst():
    text = markdown(slower("a", -0.1), slower("b", -0.2), wrong("c"), wrong("d", "pool9"))

    assert (text.count("is slower.**"), text.count("is wrong.**")) == (1, 1)
    assert "**Why `b-b1-fp32` is slower.**" in text
    assert "- `a-b1-fp32`, 90% of it from a lost fusion at `conv1`" in text
    assert "- `d-b1-fp32`, first at node `pool9`" in text


def test_a_wrong_row_has_its_fused_step_and_one_command():
    fused = {"node_count": 2, "nodes": ("conv1", "pool1"), "fused_step": "conv, pool"}
    report = judge_runs([run(wrong("net", reproducer="my out/models.yaml", **fused))])

    command = "perfgate verify reproducer --zoo 'my out/models.yaml' --target cuda"
    assert "only when fused, in the step `conv, pool` of `conv1`, `pool1`" in render_markdown(
        report
    )
    assert command in render_markdown(report)
    assert command in render_summary(report)


def test_a_search_that_failed_says_why_and_leaves_the_verdict():
    broken = replace(wrong("a"), fault_search=FaultSearch(obstacle="timed out"))
    text = markdown(broken, case("b", -0.2, slowdown=Slowdown(obstacle="no memory")))

    assert "No node was singled out: timed out." in text
    assert "could not be profiled: no memory." in text
    assert "Not recommended to merge" in text


def test_names_in_causes_stay_text():
    html = cmarkgfm.github_flavored_markdown_to_html(
        markdown(slower("a", -0.2, HOSTILE), wrong("b", HOSTILE))
    )

    quoted = "a|b @org/team &lt;img&gt; `x`</code>"
    assert html.count(quoted) == html.count("@org/team") == 4


def test_a_cost_past_its_threshold_is_the_reason_and_is_marked_in_both_tables():
    rules = replace(RULES, cost_limits=(CostLimit(cost=Cost.STEPS, growth=0.1),))
    base, head = (
        side(rules=rules, plan=Plan(steps=n), usages=(Usage(peak_bytes=n << 20),)) for n in (50, 75)
    )

    text = markdown(case(base=base, head=head))

    assert "is past its limit on step count (50 to 75 (+50.0%, limit 10%))." in text
    assert "| ✅ | 🔴 step count |" in text
    assert "| 50 MiB to 75 MiB (+50.0%) | 🔴 50 to 75 (+50.0%, limit 10%) |" in text


def test_a_row_that_was_cut_short_says_why():
    same = side(fingerprint="abc")

    assert "| ✅ same code |" in markdown(case(base=same, head=same))
