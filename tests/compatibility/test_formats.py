"""Files that released versions wrote still open, and those of a later version are refused by name.

tests/bot/records/test_codec.py reads each record's sample field by field.
"""

import json
import shutil
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from perfgate.errors import UsageError
from perfgate.github.hidden import reveal
from perfgate.github.ledger import Ledger
from perfgate.records import Acceptance, Pin, Report, Run, SweepState, from_json
from perfgate.store import open_store
from perfgate.zoo import load_zoo, select_cases
from tests.bot.records.test_codec import holds

SAMPLES = Path(__file__).parents[1] / "golden" / "formats"


@pytest.fixture
def samples(folder):
    shutil.copytree(SAMPLES, folder.root, dirs_exist_ok=True)
    return folder


def test_a_version_1_zoo_means_what_it_did():
    zoo = load_zoo(SAMPLES / "zoo-v1.yaml")

    assert [case.id for case in select_cases(zoo, None, ())] == [
        *(f"encoder-b{batch}-fp16-sequence_length{n}" for batch in (1, 32) for n in (64, 128)),
        "squeezenet-b1-fp32",
    ]
    assert [entry.threshold for entry in zoo.models] == [0.05, 0.05, 0.025, 0.05, 0.05]
    assert [entry.gate for entry in zoo.models] == [True, False, True, True, True]


def test_a_version_1_store_is_found_by_its_runner():
    with open_store(str(SAMPLES / "store-v1"), SAMPLES, {}) as store:
        runs = [run.kind for run in store.runs(("NVIDIA H200", "cuda"))]
        (pin,) = store.pins(("NVIDIA H200", "cuda"))

    assert runs == ["check", "baseline"]
    assert [acceptance.reason for acceptance in pin.acceptances] == ["exact GELU"]
    assert not store.skipped


def test_the_state_in_an_open_pull_requests_comment_is_still_read():
    ledger = reveal(Ledger, (SAMPLES / "comment-state-v1.txt").read_text())

    assert (ledger.run_id, ledger.attempt, ledger.runners) == (41, 2, ("NVIDIA H200",))
    rows = {row.model: (row.speed.status, row.accepted) for row in ledger.judge({}).cases}
    assert rows == {"net": ("slower", True), "other": ("unchanged", False)}


def test_an_outdated_runner_and_a_16_bit_file_in_a_comments_state_are_still_read():
    report = reveal(Ledger, (SAMPLES / "comment-state-outdated-v1.txt").read_text()).judge({})

    assert report.problems == ("Runner Xeon did not report.",)
    assert [(row.accuracy.status, row.rules.l2) for row in report.cases] == [("pass", 0.02)]


def test_the_state_in_an_open_tracking_issue_is_still_read():
    state = from_json(SweepState, (SAMPLES / "sweepstate-v1.json").read_bytes(), "sample")

    assert reveal(SweepState, (SAMPLES / "issue-state-v1.txt").read_text()) == state


@pytest.mark.parametrize(
    ("kind", "sample"),
    [
        (Report, "report-fields"),
        (Ledger, "ledger-fields"),
        (SweepState, "sweepstate-kinds"),
        (Run, "run-metrics"),
        (Report, "report-metrics"),
        (Acceptance, "acceptance-metrics"),
    ],
)
def test_no_optional_field_is_dropped_or_renamed(kind, sample):
    """These samples set every field, to values that mean nothing."""
    data, codec = (SAMPLES / f"{sample}-v1.json").read_bytes(), TypeAdapter(kind)

    assert holds(json.loads(codec.dump_json(codec.validate_json(data))), json.loads(data))


def test_newer_hidden_state_is_refused_and_not_taken_for_none():
    with pytest.raises(UsageError, match=r"format version 2.*upgrade perfgate"):
        reveal(Ledger, "The report\n<!-- perfgate:state:2 laid out in another way -->")


@pytest.mark.parametrize("kind", [Report, Run, Pin, Acceptance, SweepState])
def test_a_newer_record_is_refused_by_name(kind):
    noun = kind.__name__.lower()
    with pytest.raises(UsageError, match=f"new.json has {noun} format version 2.*upgrade perfgate"):
        from_json(kind, b'{"version": 2, "laid out": "in another way"}', "new.json")


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("export report-v1.json", "report-v1.json"),
        ("compare run-v1.json run-v1.json", "run-v1.json"),
        ("baseline show --store store-v1", "store-v1/pins/**/*.json"),
        ("dashboard --store store-v1", "store-v1/runs/**/*.json"),
    ],
)
def test_a_command_opens_version_1_and_refuses_version_2(samples, command, files):
    assert samples.perfgate(*command.split()).code == 0
    for path in samples.root.glob(files):
        path.write_bytes(path.read_bytes().replace(b'"version":1', b'"version":2', 1))

    outcome = samples.perfgate(*command.split())

    assert outcome.code == 2
    assert "format version 2" in outcome.stderr and "upgrade perfgate" in outcome.stderr


def test_a_newer_zoo_is_refused_by_name(folder):
    folder.write("models.yaml", "version: 2\nlaid out: in another way")

    outcome = folder.perfgate("check", "--target", "cpu")

    assert outcome.code == 2
    assert "models.yaml:1" in outcome.stderr and "version 2" in outcome.stderr
