"""The guides in docs/guides. The one that installs runtimes is in tests/integration."""

import shutil

import pytest

from tests.e2e import models
from tests.e2e.guides import follow
from tests.e2e.test_datasets import LABELS, X, classifier, hits, npz


@pytest.mark.integration
def test_the_guide_for_models(project):
    project.write("models/classifier.onnx", models.dense())
    project.commit()

    init, check, verify = follow("models.md", project)

    assert (init.code, verify.code) == (0, 0)
    result = project.with_report(check)
    assert result.code == 0 and result.accuracies == {"classifier": "pass"}
    assert result.row("classifier")["backend"] == "onnxruntime"
    assert verify.stdout.splitlines()[-1].startswith("PASSED: classifier-int8")
    assert project.git("status", "--porcelain") == ""


@pytest.mark.skipif(not shutil.which("cc"), reason="the guide needs a C compiler")
@pytest.mark.integration
def test_the_guide_for_an_engine_builds_a_c_program_on_each_side(project):
    _, check = follow("engine.md", project)

    result = project.with_report(check)
    assert result.gate == ("fail", 1) and result.speeds == {"matmul": "slower"}
    assert not (project.root / "bench").exists()


def test_the_guide_for_quality(project):
    project.write("models/classifier.onnx", classifier(0.1))
    project.write("val.npz", npz(x=X, label=LABELS))
    project.commit()

    (verify,) = follow("quality.md", project)

    assert verify.code == 0 and f"Metric top1: {hits(0.1).mean():.4g}" in verify.stdout
