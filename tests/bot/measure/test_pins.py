import pytest

from perfgate.errors import UsageError
from perfgate.sides.requirements import pinned_requirements

LOCK = """
[[package]]
name = "onnxruntime"
version = "1.19.2"
resolution-markers = ["python_full_version < '3.10'"]
[[package]]
name = "onnxruntime"
version = "1.23.2"
resolution-markers = ["python_full_version >= '3.10'"]
[[package]]
name = "project"
"""


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"requirements.txt": "ONNXRuntime == 1.2  # why\nnumpy<2"}, "onnxruntime==1.2 numpy<2"),
        ({"requirements.txt": "onnxruntime_gpu==1.2 \\\n --hash=sha256:0"}, "onnxruntime-gpu==1.2"),
        (
            {"requirements.txt": "-r more.txt", "more.txt": "-r more.txt\nonnxruntime~=1.2"},
            "onnxruntime~=1.2",
        ),
        (
            {"pyproject.toml": "[project.optional-dependencies]\ncpu = ['onnxruntime (>=1,<2)']"},
            "onnxruntime>=1,<2",
        ),
        ({"pyproject.toml": "[tool.poetry.dependencies]\nonnxruntime = '1.2'"}, "onnxruntime==1.2"),
        (
            {"uv.lock": LOCK, "pyproject.toml": "[project]\ndependencies = ['onnxruntime>=1']"},
            "onnxruntime==1.19.2; (python_full_version < '3.10') "
            "onnxruntime==1.23.2; (python_full_version >= '3.10')",
        ),
    ],
)
def test_the_pin_is_read_as_its_tools_write_it(tmp_path, files, expected):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert " ".join(pinned_requirements(tmp_path, tmp_path)) == expected


def test_a_bare_name_a_comment_and_another_package_pin_nothing(tmp_path):
    text = "onnxruntime\n# onnxruntime==1\nonnxruntime-extensions==1"
    (tmp_path / "requirements.txt").write_text(text)
    (tmp_path / "pyproject.toml").write_text("[broken")
    with pytest.raises(UsageError, match="pin one"):
        pinned_requirements(tmp_path, tmp_path)
