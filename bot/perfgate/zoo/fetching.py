"""Turns an entry's source into a file on this machine, and holds it to its checksum."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from perfgate.cache import cache_dir
from perfgate.errors import UsageError
from perfgate.system.digests import file_sha256
from perfgate.zoo.building import build_recipe, find_recipe
from perfgate.zoo.checksums import check_sha256
from perfgate.zoo.datasets import Dataset
from perfgate.zoo.download import download_url, public_url, served_version, token_variable
from perfgate.zoo.model_cache import cached_model, is_cached
from perfgate.zoo.model_file import check_model_file, read_model, refuse_lfs_pointer
from perfgate.zoo.schema import Entry
from perfgate.zoo.sources import (
    CommandDataset,
    CommandSource,
    FileSource,
    HubSource,
    RecipeSource,
    UrlSource,
)
from perfgate.zoo.spelling import suggest
from perfgate.zoo.tensorflow_files import find_tensorflow_model

OnProgress = Callable[[str], None]

_COMMIT = re.compile(r"[0-9a-f]{40}")


def fetch_model(
    entry: Entry,
    root: Path,
    *,
    checkout: Path | None = None,
    env: Mapping[str, str] | None = None,
    tokens: Mapping[str, str] | None = None,
    on_progress: OnProgress = lambda line: None,
) -> Path:
    """Return the entry's model file, downloaded or built into the cache where need be.

    `root` is the zoo's folder. If `checkout` holds perfgate itself, recipes are taken from it, and
    `env` is the environment in which they run. `tokens` are the variables that `token_variable`
    names. `on_progress` hears of each download and build.
    Raises UsageError for a source that is wrong, and RunError for one that may work next time.
    """
    match entry.source:
        case FileSource() as source:
            path = _find_file(root / source.path, entry.sha256)
        case UrlSource() | HubSource() as source:
            path = _download(source, entry.sha256, tokens or {}, on_progress)
        case RecipeSource() as source:
            path = _fetch_recipe(source, checkout, env, on_progress)
            check_sha256(path, entry.sha256, str(source))
        case CommandSource():
            raise UsageError(f"a command writes the model {entry.name!r}; run `perfgate check`")
        case None:
            raise UsageError(f"the model {entry.name!r} has no file; give it a `source`")
    if entry.backend.reads_only_onnx:
        converted = find_tensorflow_model(path)
        for file in converted.files if converted else [path]:
            check_model_file(file)
    return path


def is_built(source: RecipeSource, checkout: Path | None = None) -> bool:
    """Whether `fetch_model` would find the recipe's model in the cache. It raises as that does."""
    recipe = find_recipe(source.name, checkout)
    return is_cached(recipe.name, recipe.key)


def open_dataset(
    entry: Entry,
    root: Path,
    *,
    tokens: Mapping[str, str] | None = None,
    on_progress: OnProgress = lambda line: None,
) -> Dataset | None:
    """The entry's dataset, downloaded where need be. It raises as `fetch_model` does."""
    match entry.dataset:
        case FileSource(path=path):
            return Dataset(root / path, path)
        case UrlSource() | HubSource() as source:
            return Dataset(_download(source, None, tokens or {}, on_progress), _shown(source))
        case CommandDataset():
            raise UsageError(
                f"a command writes the dataset of {entry.name!r}; run `perfgate check`"
            )
    return None


def moving_address(entry: Entry) -> str | None:
    """The source, fit to be shown, if it is a download whose content may change."""
    source = entry.source
    if entry.sha256 or (isinstance(source, HubSource) and _COMMIT.fullmatch(source.revision)):
        return None
    return _shown(source) if isinstance(source, UrlSource | HubSource) else None


def check_output_names(entry: Entry, model: Path) -> None:
    """Raise UsageError for a name under `outputs` that the model lacks, and no other shares."""
    if wanted := [name for name in entry.outputs if entry.insists_on(f"outputs.{name}")]:
        graph = read_model(model).graph
        names, inputs = ([each.name for each in values] for values in (graph.output, graph.input))
        for name in wanted:
            if (mask := entry.outputs[name].mask) and mask not in inputs:
                raise UsageError(
                    f"the model has no input {mask!r} for `mask`; {suggest(mask, inputs)}"
                )
            if name not in names and name.partition("[")[0] not in names:  # a sequence's item
                raise UsageError(f"the model has no output {name!r}; {suggest(name, names)}")


def _find_file(path: Path, sha256: str | None) -> Path:
    try:
        path.stat()
        refuse_lfs_pointer(path)
        check_sha256(path, sha256, str(path))
    except OSError as error:
        raise UsageError(f"cannot read the model {path}: {error.strerror}; fix the path") from None
    return path


def _shown(source: UrlSource | HubSource) -> str:
    return public_url(source.url) if isinstance(source, UrlSource) else str(source)


def _download(
    source: UrlSource | HubSource,
    sha256: str | None,
    tokens: Mapping[str, str],
    on_progress: OnProgress,
) -> Path:
    if isinstance(source, HubSource):
        # The hub's client takes half a second to import, and most zoos never need it.
        from perfgate.zoo.hub import fetch_from_hub

        return fetch_from_hub(source, sha256, on_progress)
    token = tokens.get(token_variable(source.url))

    def write(path: Path) -> None:
        on_progress(f"downloading {public_url(source.url)}")
        download_url(source.url, path, token)
        check_sha256(path, sha256, public_url(source.url))

    name = PurePosixPath(urlsplit(source.url).path)
    filename = f"model{name.suffix}"
    if version := sha256 or served_version(source.url, token):
        return cached_model(name.stem, [source.url, version], filename, write)
    # Only the content itself tells whether it has changed.
    with TemporaryDirectory(".partial", "download.", cache_dir("models")) as folder:
        write(fresh := Path(folder, "model"))
        return cached_model(name.stem, [source.url, file_sha256(fresh)], filename, fresh.rename)


def _fetch_recipe(
    source: RecipeSource,
    checkout: Path | None,
    env: Mapping[str, str] | None,
    on_progress: OnProgress,
) -> Path:
    recipe = find_recipe(source.name, checkout)

    def write(path: Path) -> None:
        on_progress(f"building {source}")
        build_recipe(recipe, path, env)

    return cached_model(recipe.name, recipe.key, "model.onnx", write)
