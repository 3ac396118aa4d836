"""Turns an entry's source into a file on this machine, and holds it to its checksum."""

from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from perfgate.errors import UsageError
from perfgate.zoo.backends import CommandBackend
from perfgate.zoo.building import build_recipe, find_recipe
from perfgate.zoo.checksums import check_sha256
from perfgate.zoo.download import download_url, public_url, token_variable
from perfgate.zoo.model_cache import cached_model
from perfgate.zoo.model_file import check_model_file, refuse_lfs_pointer
from perfgate.zoo.schema import Entry
from perfgate.zoo.sources import CommandSource, FileSource, HubSource, RecipeSource, UrlSource

Progress = Callable[[str], None]


def fetch_model(
    entry: Entry,
    root: Path,
    *,
    checkout: Path | None = None,
    env: Mapping[str, str] | None = None,
    tokens: Mapping[str, str] | None = None,
    on_progress: Progress = lambda line: None,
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
        case UrlSource() as source:
            path = _fetch_url(source, entry.sha256, tokens or {}, on_progress)
        case HubSource() as source:
            # The hub's client takes half a second to import, and most zoos never need it.
            from perfgate.zoo.hub import fetch_from_hub

            path = fetch_from_hub(source, entry.sha256, on_progress)
        case RecipeSource() as source:
            path = _fetch_recipe(source, checkout, env, on_progress)
            check_sha256(path, entry.sha256, str(source))
        case CommandSource():
            raise UsageError(f"a command writes the model {entry.name!r}; run `perfgate check`")
        case None:
            raise UsageError(f"the model {entry.name!r} has no file; give it a `source`")
    # A command may read any format, such as a TensorRT plan.
    if not isinstance(entry.backend, CommandBackend):
        check_model_file(path)
    return path


def _find_file(path: Path, sha256: str | None) -> Path:
    try:
        path.stat()
        refuse_lfs_pointer(path)
        check_sha256(path, sha256, str(path))
    except OSError as error:
        raise UsageError(f"cannot read the model {path}: {error.strerror}; fix the path") from None
    return path


def _fetch_url(
    source: UrlSource, sha256: str | None, tokens: Mapping[str, str], on_progress: Progress
) -> Path:
    def write(path: Path) -> None:
        on_progress(f"downloading {public_url(source.url)}")
        download_url(source.url, path, tokens.get(token_variable(source.url)))
        check_sha256(path, sha256, public_url(source.url))

    name = PurePosixPath(urlsplit(source.url).path)
    return cached_model(name.stem, [source.url, sha256 or ""], f"model{name.suffix}", write)


def _fetch_recipe(
    source: RecipeSource,
    checkout: Path | None,
    env: Mapping[str, str] | None,
    on_progress: Progress,
) -> Path:
    recipe = find_recipe(source.name, checkout)

    def write(path: Path) -> None:
        on_progress(f"building {source}")
        build_recipe(recipe, path, env)

    return cached_model(recipe.name, recipe.key, "model.onnx", write)
