"""`perfgate compare` and `perfgate export`."""

import csv
import os
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from perfgate.judge import judge_runs
from perfgate.records import Environment, Observation, RunState, to_json
from tests.bot import runs


def compare(folder, old, new, *arguments):
    folder.write("old", old)
    folder.write("new", new)
    return folder.with_report(folder.perfgate("compare", "old", "new", *arguments))


def measured(*latencies_ms, **keys):
    observations = tuple(Observation(latencies_ms=(each,)) for each in latencies_ms)
    case = runs.case()
    head = replace(case.head, observations=observations)
    return replace(runs.run(replace(case, head=head, pairs=())), **keys)


def test_tables_join_by_model_and_batch_and_only_the_threshold_applies(folder):
    old = "gone,1,5\nslow,64,10\nsame,1,10\nfast,1,10\nbroke,1,3\nfixed,1,\nnan,1,4\n"
    new = "same,1,10.2\nslow,64,12.5\nfast,1,8\nbroke,1,\nfixed,1,2\nnan,1,0\nnet_fp16,2,1\n"

    result = compare(folder, old, new)

    assert result.gate == ("fail", 1)
    assert result.speeds == {
        "same": "unchanged",
        "slow": "slower",
        "fast": "faster",
        "broke": "error",
        "fixed": "no_baseline",
        "nan": "error",
        "net_fp16": "new",
        "gone": "removed",
    }
    speed = result.row("slow")["speed"]
    assert (speed["rate_base"], speed["interval"]) == (6400, None)
    assert (speed["rate_head"], speed["change"]) == pytest.approx((5120, -0.2))
    assert result.row("net_fp16")["id"] == "net_fp16-b2-fp16"
    assert "no interval stands behind" in result.markdown
    assert "perfgate compare old new" in result.markdown


def test_a_repeated_row_is_another_observation_and_the_report_says_how_it_read(folder):
    old, new = "a,1,5\nb,1,5\na,1,5.01\n", "model;batch;time_us\na;1;9000\na;1;9010\nb;1;5000\nb;1;"

    result = compare(folder, old, new)

    assert result.speeds == {"a": "slower", "b": "error"} and result.row("a")["speed"]["interval"]
    assert (
        "new was read with semicolons between cells, and the column 'time_us' in us"
        in result.stdout
    )


@pytest.mark.parametrize("row", ["a", "a,,", "a crashed", "a,segfault"])
def test_a_broken_first_row_is_not_taken_for_a_title(folder, row):
    folder.write("old", "a,1,5\nb,1,6")
    folder.write("new", f"{row}\nb,1,6")

    outcome = folder.perfgate("compare", "old", "new")

    assert outcome.code == 2 and "new:1: this may be a title or a row" in outcome.stderr


def test_the_threshold_can_be_set(folder):
    assert compare(folder, "m,1,10", "m,1,11", "--threshold", "10%").gate == ("pass", 0)
    assert folder.perfgate("compare", "old", "new", "--threshold", "10").code == 2


@pytest.mark.parametrize(
    ("latencies_ms", "status"),
    [
        ((12, 12.1, 11.9), "slower"),
        ((10, 10.02, 10.01), "unchanged"),
        ((9, 12, 15), "inconclusive"),
    ],
)
def test_our_own_runs_have_an_interval_that_must_agree(folder, latencies_ms, status):
    report = judge_runs([measured(*latencies_ms)])

    result = compare(folder, to_json(measured(10, 10.01, 9.99)), to_json(report))

    (row,) = result.report["cases"]
    low, high = row["speed"]["interval"]
    assert row["speed"]["status"] == status
    assert low < row["speed"]["change"] < high


def test_runs_of_two_devices_are_not_compared(folder):
    other = measured(20, environment=Environment(device="Another card"))

    result = compare(folder, to_json(measured(10)), to_json(other))

    assert list(result.speeds.values()) == ["no_baseline"]


def test_an_interrupted_run_cannot_pass(folder):
    result = compare(
        folder, to_json(measured(10)), to_json(measured(10, state=RunState.INTERRUPTED))
    )

    assert result.gate == ("fail", 1)


@pytest.mark.parametrize("content", ["", "just words", '{"version": 1}', "{", b"PK\3\4\0\0\xff"])
def test_a_file_of_another_kind_is_one_line(folder, content):
    folder.write("odd", content)

    outcome = folder.perfgate("compare", "odd", "odd")

    assert outcome.code == 2
    assert outcome.stderr.startswith("perfgate: odd") and outcome.stderr.count("\n") == 1


def test_a_report_that_is_compared_or_exported_is_not_replaced(folder):
    compare(folder, "m,1,1", "m,1,1")

    assert folder.perfgate("compare", "old", "reports/latest").code == 2
    assert folder.perfgate("export", "--csv", "reports/latest/report.json").code == 2


def test_a_name_that_looks_like_a_formula_stays_text_in_a_spreadsheet(folder):
    names = ["=1+1", "+a", "-b", "@SUM(A1)", "plain"]
    compare(folder, *("".join(f"{name},1,{ms}\n" for name in names) for ms in (1, 2)))

    assert folder.perfgate("export", "--csv", "out/rates.csv").code == 0

    with (folder.root / "out/rates.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["model"] for row in rows] == ["'=1+1", "'+a", "'-b", "'@SUM(A1)", "plain"]
    assert [row["id"][0] for row in rows] == list("''''p")
    assert float(rows[0]["change"]) == pytest.approx(-0.5)


def test_junit_has_a_test_for_each_case_whatever_its_name(folder):
    compare(folder, "<a&\x01]]>,1,1\nb,1,1\nc,1,1\nd,1,1", "<a&\x01]]>,1,2\nb,1,\nc,1,1")

    assert folder.perfgate("export", "reports/latest/report.json").code == 0

    root = ElementTree.parse(folder.root / "reports/latest/junit.xml").getroot()
    assert {test.get("name"): test[0].tag for test in root.iter("testcase")} == {
        "<a&]]>-b1-fp32": "failure",
        "b-b1-fp32": "error",
        "c-b1-fp32": "system-out",
        "d-b1-fp32": "skipped",
    }
    assert [root.get(key) for key in ("tests", "failures", "errors", "skipped")] == list("4111")


def test_junit_fails_where_a_run_broke_off(folder):
    folder.write("r.json", to_json(judge_runs([], problems=["The run was interrupted."])))

    folder.perfgate("export", "r.json", "--junit", "junit.xml")

    assert ElementTree.parse(folder.root / "junit.xml").getroot().get("errors") == "1"


@pytest.mark.parametrize(("size_bytes", "limit"), [(5 << 20, "4 MiB"), (1 << 30, "256 MiB")])
def test_a_file_over_a_limit_is_refused_by_its_size(folder, size_bytes, limit):
    os.truncate(folder.write("large.csv", ""), size_bytes)

    outcome = folder.perfgate("compare", "large.csv", "large.csv")

    assert outcome.code == 2
    assert f"over the limit of {limit}" in outcome.stderr
