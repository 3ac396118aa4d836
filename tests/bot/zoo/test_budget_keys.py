"""How budgets may be written."""

import pytest

from perfgate.errors import UsageError
from perfgate.zoo import parse_zoo


def budgets(key, text, entry="source: m.onnx"):
    zoo = f"defaults:\n  budgets:\n    {key}: {text}\nmodels: [{{name: m, {entry}}}]"
    return parse_zoo(zoo.encode(), "zoo").models[0].budgets


@pytest.mark.parametrize("text", ["20ms", "20 ms", "0.02s", "0,02 s", "20000 µs", "20\u00a0MS"])
def test_times(text):
    assert budgets("p99", text).p99 == 20


@pytest.mark.parametrize(
    ("text", "size"),
    [("25 MB", 25e6), ("25mb", 25e6), ("0.5GiB", 2**29), ("25M", 25e6), ("300 bytes", 300)],
)
def test_sizes(text, size):
    assert budgets("size", text).size == size


@pytest.mark.parametrize(
    ("key", "text", "fix"),
    [
        ("p50", "20", "with its unit"),
        ("p50", "20 MB", "with its unit"),
        ("p50", "-1 ms", "above 0"),
        ("p50", "1,500 ms", "without separators"),
        ("size", "25", "with its unit"),
        ("size", "0 MB", "above 0"),
        ("peak_memory", "10%", "with its unit"),
    ],
)
def test_what_is_in_doubt_is_refused(key, text, fix):
    with pytest.raises(UsageError, match=f"zoo:3: .*{fix}"):
        budgets(key, text)


@pytest.mark.parametrize(("key", "text"), [("p99", "1 ms"), ("size", "1 MB")])
def test_a_budget_that_a_command_cannot_show_is_refused(key, text):
    with pytest.raises(UsageError, match=f"budgets.{key} would do nothing"):
        budgets(key, text, "backend: {command: [./bench.sh]}")


@pytest.mark.parametrize(
    "blank",
    [
        "budgets:\n      p99:",
        "budgets:\n      <<: [{p99: }]",
        "thresholds:\n      steps:",
        "tolerance:\n      l2:  # to do",
        "metrics:\n      wer: {command: [x], max: , min: 0}",
    ],
)
def test_a_limit_that_was_left_blank_is_refused(blank):
    zoo = f"models:\n  - name: m\n    source: m.onnx\n    {blank}\n".encode()

    with pytest.raises(UsageError, match=r"zoo:5: '\w+' has no value; give it one"):
        parse_zoo(zoo, "zoo")
    assert parse_zoo(zoo, "zoo", is_merged=True).models


def test_null_lifts_a_default_budget():
    assert budgets("p99", "20 ms", "source: m.onnx, budgets: {p99: null}").p99 is None
