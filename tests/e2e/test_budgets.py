"""Budgets, measured."""

import onnx

from tests.e2e.models import dense
from tests.e2e.project import scripted

AMPLE = {"p50": "1 s", "p99": "2s", "size": "1 MB", "peak_memory": "20GB"}


def statuses(row):
    return {each["name"]: each["status"] for each in row["budgets"]}


def test_old_and_new_cases_are_held_to_their_budgets(project):
    project.write("m.onnx", dense())
    old = {"name": "old", "source": "m.onnx", "budgets": AMPLE | {"size": "1500 B"}}
    defaults = {"backend": "onnxruntime", "threshold": "90%"}
    project.zoo(old, defaults=defaults)
    project.branch()
    padded = dense()
    padded.doc_string = "x" * 1000
    onnx.save(padded, project.root / "m.onnx", save_as_external_data=True, location="m.data")
    new = {"name": "new", "source": "m.onnx", "budgets": AMPLE | {"p99": "1 ns"}}
    command = scripted("command", 5, budgets={"p50": "6ms", "peak_memory": "1 kB"})
    project.zoo(old | {"budgets": AMPLE}, new, command, defaults=defaults)

    checked = project.check()

    within = dict.fromkeys(AMPLE, "within")
    assert statuses(checked.row("old")) == within | {"size": "over"}
    assert statuses(checked.row("new")) == within | {"p99": "over"}
    assert statuses(checked.row("command")) == {"p50": "within", "peak_memory": "over"}
    files = project.root.glob("m.*")
    assert checked.row("old")["bytes_head"] == sum(file.stat().st_size for file in files)
    assert checked.gate == ("fail", 1) and "| 5 ms |" in checked.markdown
