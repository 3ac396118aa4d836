"""Which code builds a recipe, and when a built model is reused."""

import os
import subprocess
import sys

import pytest
from filelock import FileLock

from perfgate.errors import RunError, UsageError
from perfgate.zoo import RecipeSource, fetch_model
from perfgate.zoo.building import find_recipe
from perfgate.zoo.fetching import is_built
from tests.bot.zoo.samples import case_of

RECIPE = """
import os
from perfgate.zoo.recipes import part

def write(path):
    path.write_text(part.TEXT + os.environ.get("SUFFIX", ""))
"""


@pytest.fixture
def recipes(tmp_path):
    """The recipes folder of a checkout of perfgate whose one recipe is `my-net`."""
    folder = tmp_path / "bot" / "perfgate" / "zoo" / "recipes"
    (folder / "catalog").mkdir(parents=True)
    (tmp_path / "bot" / "perfgate" / "__init__.py").touch()
    (folder / "catalog" / "my_net.py").write_text(RECIPE)
    (folder / "part.py").write_text("TEXT = 'first'")
    return folder


@pytest.fixture
def build(tmp_path, recipes):
    entry = case_of(source="recipe:my-net").entry
    return lambda **options: fetch_model(entry, tmp_path, checkout=tmp_path, **options)


def test_a_checkout_builds_with_its_own_code_in_the_given_environment(build):
    assert build(env=os.environ | {"SUFFIX": "!"}).read_text() == "first!"


def test_a_model_is_built_again_only_when_code_that_it_reaches_changes(build, recipes):
    progress = []
    first = build(on_progress=progress.append)
    (recipes / "part.py").write_text('# A comment.\nTEXT = "first"')
    (recipes / "catalog" / "other.py").write_text("import numpy")
    assert build(on_progress=progress.append) == first
    assert progress == ["building recipe:my-net"]
    (recipes / "part.py").write_text("TEXT = 'second'")
    assert (build().read_text(), first.read_text()) == ("second", "first")


def test_a_lookup_finds_only_an_intact_model_and_builds_none(build, tmp_path, model_cache):
    source = RecipeSource("my-net")
    assert not is_built(source, tmp_path)
    assert not [path for path in model_cache.iterdir() if path.is_dir()]
    model = build()
    assert is_built(source, tmp_path)
    model.write_text("damaged")
    assert not is_built(source, tmp_path)


def test_the_key_holds_the_versions_of_the_libraries_that_a_recipe_imports():
    def libraries(name):
        return [part.partition("==")[0] for part in find_recipe(name).key if "\n" not in part]

    assert libraries("lstm") == ["numpy", "onnx"]
    assert libraries("shufflenet") == ["numpy", "onnx", "onnxruntime"]


def test_a_recipe_without_its_library_names_the_extra(build, recipes, monkeypatch):
    (recipes / "part.py").write_text("import timm")
    with monkeypatch.context() as patch, pytest.raises(UsageError, match=r"timm.*`zoo` extra"):
        patch.setattr(sys, "path", [])
        build()


@pytest.mark.parametrize(("name", "fix"), [("lsmt", "did you mean 'lstm'"), ("../llama", "recipe")])
def test_only_names_in_the_catalog_are_recipes(name, fix):
    with pytest.raises(UsageError, match=fix):
        find_recipe(name)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("raise MemoryError('too large')", "status 1: MemoryError: too large;"),
        ("import os; os.kill(os.getpid(), 9)", "was killed"),
    ],
)
def test_a_failed_build_gives_its_cause_and_leaves_no_entry(
    build, recipes, model_cache, code, cause
):
    (recipes / "part.py").write_text(code)
    with pytest.raises(RunError, match=cause):
        build()
    assert not [path for path in model_cache.iterdir() if path.is_dir()]


def test_a_build_ends_when_its_parent_is_killed(recipes, tmp_path):
    alive = tmp_path / "alive.lock"
    (recipes / "part.py").write_text(
        "import filelock, os, time\n"
        f"with filelock.FileLock({str(alive)!r}):\n"
        "    os.kill(os.getppid(), 9)\n"
        "    time.sleep(120)\n"
    )
    script = (
        "from pathlib import Path; from perfgate.zoo import Entry, fetch_model;"
        "fetch_model(Entry(name='m', source='recipe:my-net'), Path(), checkout=Path())"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -9
    with FileLock(alive, timeout=60) as lock:
        assert lock.is_locked
