"""ONNX Runtime with the settings that people ship, and a variant beside its original."""

import pytest

from tests.e2e.models import dense

DEFAULTS = {"backend": "onnxruntime", "threshold": "90%"}


def test_a_variant_is_set_against_its_original(project):
    original = project.write("deep.onnx", dense(layers=200, width=64))
    variant = project.write("flat.onnx", dense(width=64))
    project.zoo(
        {"name": "deep", "source": "deep.onnx", "batch": [64, 256]},
        {"name": "flat", "source": "flat.onnx", "batch": 256, "reference": "deep", "gate": False},
        defaults=DEFAULTS,
    )
    project.branch()

    checked = project.check()

    standing, rows = checked.row("flat")["standing"], {r["id"]: r for r in checked.report["cases"]}
    rates = [rows[f"{name}-b256-fp32"]["speed"]["rate_head"] for name in ("flat", "deep")]
    assert standing["reference_id"] == "deep-b256-fp32"
    assert standing["rate_ratio"] == pytest.approx(rates[0] / rates[1])
    assert standing["size_ratio"] == variant.stat().st_size / original.stat().st_size
    assert "against deep, it has about" in checked.markdown
    assert "% of the size, L2 error 1.4" in checked.markdown
