"""A store that version 0.1.0's own commands wrote, with the repository that they measured.

Its first commit was pinned and swept. The second made `net` wrong and `slowed` half as fast, broke
`crashing` and dropped `retired`, and was swept. On the third, a refresh pinned `net` unchecked.
"""

import json
import re
import shutil

import pytest

from perfgate.records import to_json
from perfgate.store import open_store
from tests.bot.records.test_codec import SAMPLES, holds

SAMPLE = SAMPLES / "history-v1"


@pytest.fixture
def clone(folder):
    folder.git("clone", "-q", "-b", "main", SAMPLE / "repository.bundle", ".")
    shutil.copytree(SAMPLE / "store", folder.root / ".perfgate/store")
    return folder


def short(clone, ref):
    return clone.git("rev-parse", ref)[:7]


@pytest.mark.parametrize("section", ["runs", "pins"])
def test_every_field_of_every_file_is_read(section):
    files = sorted(SAMPLE.glob(f"store/{section}/**/*.json"), reverse=True)
    with open_store(str(SAMPLE / "store"), SAMPLE, {}) as store:
        records = list(getattr(store, section)(("box", "cpu")))
    assert len(records) == len(files) > 0
    for record, file in zip(records, files, strict=True):
        assert holds(json.loads(to_json(record)), json.loads(file.read_bytes()))


def test_its_pins_still_hold_a_sweep(clone):
    shown = clone.perfgate("baseline", "show")
    commits = dict(re.findall(r"(\w+)-b1-fp32 +\S+ +(\w+)", shown.stdout))
    first = dict.fromkeys(["crashing", "retired", "slowed"], short(clone, "HEAD~2"))
    assert (commits, shown.stderr) == (first | {"net": short(clone, "HEAD")}, "")

    swept = clone.perfgate("sweep", "--target", "cpu", "--runner", "box", "--model", "slowed")

    assert clone.with_report(swept).row("slowed")["speed"]["change"] == pytest.approx(-0.5)


def test_its_dashboard_names_each_fault_and_its_commit(clone):
    assert clone.perfgate("dashboard").stderr == ""

    page = re.sub("<[^>]*>", "", (clone.root / "reports/dashboard/index.html").read_text())

    for remark in ("Wrong since", "Broken since", "-50.0% against the baseline; -50.0% at"):
        assert f"{remark} {short(clone, 'HEAD~')}" in page
    assert "Retired; last run on" in page
