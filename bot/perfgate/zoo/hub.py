"""Downloads a model from the Hugging Face hub. No other module imports the hub's client."""

import logging
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from huggingface_hub import constants, errors, hf_hub_download, try_to_load_from_cache
from huggingface_hub.utils.tqdm import disable_progress_bars

from perfgate.errors import PerfgateError, RunError, UsageError
from perfgate.zoo.checksums import check_sha256
from perfgate.zoo.model_cache import cached_model
from perfgate.zoo.model_file import external_files, read_model
from perfgate.zoo.sources import HubSource


def fetch_from_hub(
    source: HubSource, sha256: str | None, on_progress: Callable[[str], None]
) -> Path:
    """Return the file in the hub's own cache, or in ours if it comes with external data."""
    _quieten_client()
    was_cached = _find_cached(source) is not None
    if not was_cached:
        on_progress(f"downloading {source}")
    path = _download(source)
    try:
        locations = _examine(source, path, sha256)
    except UsageError:
        if not was_cached:
            raise
        # The client trusts its cache, so a damaged copy stays until it is told otherwise.
        with suppress(PerfgateError):
            path = _download(source, again=True)
        locations = _examine(source, path, sha256)
    if not locations:
        return path
    # A branch may move between two downloads. The cache's paths end in COMMIT/FILENAME.
    name = PurePosixPath(source.filename)
    pinned = replace(source, revision=path.parents[len(name.parts) - 1].name)
    write = partial(_gather, pinned, path, locations, on_progress)
    return cached_model(name.stem, [str(pinned), sha256 or ""], name.name, write)


def _quieten_client() -> None:
    """Its bars would garble ours, and its warnings hold signed URLs. HF_HUB_VERBOSITY shows all."""
    log = logging.getLogger("huggingface_hub")
    if log.level == logging.WARNING:
        log.setLevel(logging.ERROR)
        disable_progress_bars()


def _examine(source: HubSource, path: Path, sha256: str | None) -> list[str]:
    """Name the files of a sound model's external data. A command may read any other format."""
    check_sha256(path, sha256, str(source))
    return external_files(read_model(path)) if path.suffix.lower() == ".onnx" else []


def _gather(
    source: HubSource,
    model: Path,
    locations: list[str],
    on_progress: Callable[[str], None],
    path: Path,
) -> None:
    """Put a model and its external data into one folder, as plain files.

    The hub's cache holds links into several folders, which onnx and ONNX Runtime refuse to follow.
    """
    shutil.copyfile(model, path)
    for location in locations:
        data = replace(source, filename=str(PurePosixPath(source.filename).parent / location))
        target = path.parent / location
        target.parent.mkdir(parents=True, exist_ok=True)
        if cached := _find_cached(data):
            shutil.copyfile(cached, target)
            continue
        on_progress(f"downloading {data}")
        with TemporaryDirectory(dir=path.parent) as folder:
            _download(data, folder=folder).rename(target)


def _find_cached(source: HubSource) -> str | None:
    with suppress(errors.HFValidationError, OSError):  # `_download` says what is wrong
        found = try_to_load_from_cache(
            source.repository, source.filename, revision=source.revision, repo_type=source.kind
        )
        return found if isinstance(found, str) else None
    return None


def _download(source: HubSource, *, again: bool = False, folder: str | None = None) -> Path:
    try:
        path = hf_hub_download(
            source.repository,
            source.filename,
            revision=source.revision,
            repo_type=source.kind,
            force_download=again,
            local_dir=folder,
        )
    # The client lets through the errors of its HTTP and Xet libraries, which share no base class.
    except Exception as error:
        raise _explain(error, source) from error
    return Path(path)


def _explain(error: BaseException, source: HubSource) -> PerfgateError:
    """The client's own messages are long, and may hold a signed URL."""
    repository = source.repository
    match error:
        # What the client raises for any failure that its cache could not make up for.
        case errors.LocalEntryNotFoundError() if error.__cause__:
            return _explain(error.__cause__, source)
        case errors.HFValidationError():
            return UsageError(f"{repository} cannot be a repository on the hub; check the name")
        case errors.GatedRepoError():
            fix = "accept its terms on the hub, and put that account's token in HF_TOKEN"
            return UsageError(f"{repository} is gated; {fix}")
        case errors.DisabledRepoError():
            return UsageError(f"the hub has disabled {repository}; use another source")
        case errors.RepositoryNotFoundError():
            fix = "check the name, and for a private one put a token that may read it in HF_TOKEN"
            return UsageError(f"the hub has no repository {repository}; {fix}")
        case errors.RevisionNotFoundError():
            fix = "name a branch, tag or commit, with %2F for a slash"
            return UsageError(f"{repository} has no revision {source.revision!r}; {fix}")
        case errors.RemoteEntryNotFoundError():
            cause = f"{repository} has no file {source.filename!r} at {source.revision!r}"
            return UsageError(f"{cause}; check the name")
        case errors.HfHubHTTPError():
            status = error.response.status_code
            cause = f"the hub answered with HTTP {status} for {source}"
            if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                return UsageError(f"{cause}; put a valid token that may read it in HF_TOKEN")
            return RunError(f"{cause}; try again later")
        case errors.OfflineModeIsEnabled():
            return RunError(f"{source} is not in {constants.HF_HUB_CACHE}; unset HF_HUB_OFFLINE")
        case errors.FileMetadataError():
            return RunError(
                f"what answered for {source} is no hub; check HF_ENDPOINT and the proxy"
            )
        case OSError(strerror=str(reason)):
            fix = "free some space, or point HF_HUB_CACHE at a folder that can be written"
            return RunError(f"cannot store {source}: {reason}; {fix}")
    cause = f"the download of {source} failed ({type(error).__name__})"
    return RunError(f"{cause}; check the network, then try again")
