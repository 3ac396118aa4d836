"""ONNX Runtime's builds install one package under many names."""

import sys

import pytest

from perfgate.packages import package_version
from perfgate.records import Library
from perfgate.system.environment import installed_libraries
from perfgate.system.target import Target
from perfgate.zoo.building import find_recipe


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Hides all that is installed, and gives a function that installs a distribution."""

    def install(name, package, version):
        info = tmp_path / f"{name.replace('-', '_')}-{version}.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
        (info / "RECORD").write_text(f"{package}/__init__.py,,\n")
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").touch()

    kept = [folder for folder in sys.path if not folder.endswith("-packages")]
    monkeypatch.setattr(sys, "path", [str(tmp_path), *kept])
    return install


@pytest.mark.parametrize("build", ["onnxruntime", "onnxruntime-gpu", "onnxruntime_migraphx"])
def test_any_build_counts_for_the_environment_and_for_a_recipe(install, build):
    install("numpy", "numpy", "2.0")
    install("onnx", "onnx", "1.0")
    install(build, "onnxruntime", "9.9")

    assert Library(name="onnxruntime", version="9.9") in installed_libraries.__wrapped__(Target.CPU)
    assert "onnxruntime==9.9" in find_recipe("squeezenet").key


def test_what_an_uninstall_left_behind_hides_nothing(install, tmp_path):
    (tmp_path / "onnxruntime-1.0.dist-info").mkdir()
    install("onnxruntime-gpu", "onnxruntime", "9.9")

    assert package_version("onnxruntime") == "9.9"


def test_an_add_on_is_no_build(install):
    install("onnxruntime-extensions", "onnxruntime_extensions", "0.1")

    assert package_version("onnxruntime") is None
