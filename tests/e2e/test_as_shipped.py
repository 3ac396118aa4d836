"""ONNX Runtime with the settings that people ship, and a variant beside its original."""

import re

import pytest

from tests.e2e.models import dense
from tests.e2e.project import prints

DEFAULTS = {"backend": "onnxruntime", "threshold": "90%"}
SIZE = 'echo "{\\"value\\": $(wc -c <"$0")}"'


@pytest.mark.integration
def test_a_variant_is_set_against_its_original(project):
    original = project.write("deep.onnx", dense(layers=200, width=64))
    variant = project.write("flat.onnx", dense(width=64))
    project.zoo(
        {"name": "deep", "source": "deep.onnx", "batch": [64, 256]},
        {"name": "flat", "source": "flat.onnx", "batch": 256, "reference": "deep", "gate": False},
        defaults=DEFAULTS | {"metrics": {"bytes": {"command": ["sh", "-c", SIZE, "{model}"]}}},
    )
    project.branch()

    checked = project.check()

    standing, rows = checked.row("flat")["standing"], {r["id"]: r for r in checked.report["cases"]}
    rates = [rows[f"{name}-b256-fp32"]["speed"]["rate_head"] for name in ("flat", "deep")]
    assert standing["reference_id"] == "deep-b256-fp32"
    assert standing["rate_ratio"] == pytest.approx(rates[0] / rates[1])
    assert standing["size_ratio"] == variant.stat().st_size / original.stat().st_size
    assert "against deep, it has about" in checked.markdown
    assert standing["metrics"][0]["value"] == original.stat().st_size
    assert re.search(r"% of the size, bytes \S+ in place of \S+, L2 error 1.4", checked.markdown)


def test_each_thread_count_in_a_list_is_a_case_that_runs_with_it(project):
    command = {"name": "command", "backend": {"command": ["sh", "-c", prints("{threads}")]}}
    model = {"name": "net", "source": "m.onnx"}
    project.write("m.onnx", dense())
    project.zoo(command | {"threads": 2}, model | {"threads": [2]}, defaults=DEFAULTS)
    project.branch()
    project.zoo(command | {"threads": [4, 2]}, model | {"threads": [2]}, defaults=DEFAULTS)

    checked = project.check()

    speeds = {row["id"]: row["speed"] for row in checked.report["cases"]}
    four, two = (speeds[f"command-b1-fp32-threads{count}"] for count in (4, 2))
    assert (four["status"], four["rate_head"]) == ("new", 250)
    assert (two["status"], two["rate_head"], two["rate_base"]) == ("unchanged", 500, 500)
    assert "net-b1-fp32-threads2" in speeds and checked.measured("net")["head"]["threads"] == 2
