"""Finds a recipe's code, names all that decides its result, and runs it in a process of its own."""

import ast
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from perfgate.errors import RunError, UsageError
from perfgate.packages import package_version
from perfgate.system.failure import SideError
from perfgate.system.programs import run_program
from perfgate.zoo.spelling import suggest

_RECIPES = "perfgate.zoo.recipes"
_CATALOG = f"{_RECIPES}.catalog"
_INSTALLED_ROOT = Path(__file__).parents[2]
_LIBRARIES = (
    "numpy",
    "onnx",
    "onnxruntime",
    "onnxscript",
    "timm",
    "torch",
    "torchvision",
    "transformers",
)

_BUILD_SCRIPT = """
import importlib, pathlib, sys
root, module, path = sys.argv[1:]
if root not in sys.path:
    sys.path.insert(0, root)
importlib.import_module(module).write(pathlib.Path(path))
"""


@dataclass(frozen=True)
class Recipe:
    """A module of the catalog. `key` holds its code, that of its imports, and library versions."""

    name: str
    root: Path
    key: tuple[str, ...]


def recipe_names(root: Path = _INSTALLED_ROOT) -> list[str]:
    """List the recipes of the perfgate package in `root`."""
    files = _package_dir(root, _CATALOG).glob("[!_]*.py")
    return sorted(file.stem.replace("_", "-") for file in files)


def recipe_module(name: str) -> str:
    """Name the module that holds a recipe."""
    return f"{_CATALOG}.{name.replace('-', '_')}"


def find_recipe(name: str, checkout: Path | None = None) -> Recipe:
    """Look a recipe up without running it. A checkout of perfgate itself brings its own."""
    root = _INSTALLED_ROOT
    if checkout and _package_dir(checkout / "bot", _CATALOG).is_dir():
        root = checkout.absolute() / "bot"
    if name not in recipe_names(root):
        raise UsageError(f"there is no recipe {name!r}; {suggest(name, recipe_names(root))}")
    code, imported = _read_code(root, recipe_module(name))
    versions = [_version(library, name) for library in _LIBRARIES if library in imported]
    return Recipe(name, root, (*code, *versions))


def build_recipe(recipe: Recipe, path: Path, env: Mapping[str, str] | None = None) -> None:
    """Write a recipe's model. A process of its own keeps torch's memory and chatter out of ours."""
    arguments = [str(recipe.root), recipe_module(recipe.name), str(path)]
    try:
        run_program(
            [sys.executable, "-P", "-c", _BUILD_SCRIPT, *arguments],
            noun=f"the recipe {recipe.name!r}",
            folder=Path.cwd(),
            environ=os.environ if env is None else env,
            timeout_s=None,
        )
    except SideError as error:
        raise RunError(f"{error.detail}; --debug shows its log", log=error.failure.log) from None


def _package_dir(root: Path, package: str) -> Path:
    return root.joinpath(*package.split("."))


def _read_code(root: Path, first_module: str) -> tuple[list[str], set[str]]:
    """Return the code of a module and of the recipe modules that it reaches, and all imports."""
    code = []
    modules = [first_module]
    for module in modules:
        file = _package_dir(root, module).with_suffix(".py")
        if not (module.startswith(_RECIPES) and file.is_file()):
            continue
        meaning, imports = _parse(file.read_bytes(), file)
        code.append(meaning)
        modules += [name for name in imports if name not in modules]
    return code, {module.partition(".")[0] for module in modules}


@cache
def _parse(source: bytes, file: Path) -> tuple[str, tuple[str, ...]]:
    """Its code without comments and layout, which need not cost a rebuild, and its imports."""
    try:
        tree = ast.parse(source, file)
    except SyntaxError as error:
        raise UsageError(f"{file}:{error.lineno}: {error.msg}; fix the recipe") from None
    return ast.unparse(tree), tuple(dict.fromkeys(_imports(tree)))


def _imports(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _version(library: str, recipe_name: str) -> str:
    if (version := package_version(library)) is None:
        fix = "install perfgate's `zoo` extra: in its clone, run `pip install '.[zoo]'`"
        raise UsageError(f"the recipe {recipe_name!r} needs {library}; {fix}")
    return f"{library}=={version}"
