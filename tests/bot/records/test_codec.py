"""The stored formats: what is read for ever, and what is refused."""

import json
from pathlib import Path

import pytest

from perfgate.errors import UsageError
from perfgate.judge import judge_runs
from perfgate.records import (
    Acceptance,
    Observation,
    Pin,
    Report,
    Run,
    SweepState,
    from_json,
    to_json,
)
from tests.bot.runs import case, run

# Written by released versions. Never edit these; add a sample when a format gains a field.
SAMPLES = Path(__file__).parents[2] / "golden" / "formats"


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize("kind", [Report, Run, Pin, Acceptance, SweepState])
def test_every_field_of_version_1_is_still_read(kind):
    data = (SAMPLES / f"{kind.__name__.lower()}-v1.json").read_bytes()
    assert holds(json.loads(to_json(from_json(kind, data, "sample"))), json.loads(data))


def test_causes_and_costs_of_version_1_are_still_read():
    data = (SAMPLES / "report-causes-v1.json").read_bytes()
    assert holds(json.loads(to_json(from_json(Report, data, "sample"))), json.loads(data))


def test_a_version_1_report_is_judged_as_it_was():
    report = from_json(Report, (SAMPLES / "report-v1.json").read_bytes(), "sample")
    again = judge_runs(report.runs, acceptances=report.acceptances)
    assert [row.verdict for row in again.cases] == [row.verdict for row in report.cases]


def test_the_report_has_the_documented_shape_and_null_for_unknowns():
    report = json.loads(to_json(judge_runs([run(case(change=-0.06), case("gone", head=None))])))
    row = {"id": "net-b1-fp32", "model": "net", "batch": 1, "precision": "fp32"}
    row |= {"speed": {"status": "slower", "rate_base": 1000}, "accuracy": {"status": "pass"}}
    unknown = dict.fromkeys(["rate_base", "rate_head", "change", "interval"])
    assert holds(report, {"version": 1, "verdict": "fail", "cases": [row, {"speed": unknown}]})


@pytest.mark.parametrize("latency", [0, -1, float("nan"), float("inf"), 1e300])
def test_an_impossible_time_cannot_be_recorded(latency):
    with pytest.raises(ValueError, match="latencies_ms"):
        Observation(latencies_ms=(latency,))


def test_text_that_is_not_unicode_is_still_written():
    data = to_json(run(case(), notes=("caf\udce9 é",)))
    assert from_json(Run, data, "run.json").notes == ("caf? é",)


def test_an_unknown_key_is_skipped():
    sound = run(case())
    data = json.dumps({**json.loads(to_json(sound)), "from_a_later_release": 1}).encode()
    assert from_json(Run, data, "run.json") == sound


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version":1', b'"version":2', "run format version 2.*upgrade perfgate"),
        (b'"version":1', b'"version":"1"', "no format version"),
        (b'"latencies_ms":[1.0]', b'"latencies_ms":[NaN]', "cases.0.pairs.0.base.latencies_ms"),
        (b'"latencies_ms":[1.0]', b'"latencies_ms":[]', "latencies_ms"),
        (b'"id":"run', b'"id":"../run', "damaged run: id"),
        (b'"commit":"', b'"commit":"--', "head.commit"),
        (b'"index":1', b'"index":2', "no shard 2 of 1"),
        (b'"id":"b-b1', b'"id":"a-b1', "same id"),
        (b"{", b"[" * 100_000, "invalid JSON"),
        (b"{", b"\xff", "invalid JSON"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused_in_one_line(old, new, message):
    data = to_json(run(case("a"), case("b"))).replace(old, new, 1)
    with pytest.raises(UsageError, match=rf"^run\.json .*{message}") as refusal:
        from_json(Run, data, "run.json")
    assert "\n" not in refusal.value.message
