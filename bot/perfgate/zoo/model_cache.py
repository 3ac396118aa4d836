"""The cache of downloaded and built models. An entry is whole and verified, or is made again."""

import json
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from perfgate.cache import cache_dir
from perfgate.errors import RunError
from perfgate.system.digests import digest_values, file_sha256

_MANIFEST = "checksums.json"


def cached_model(
    label: str, key: Sequence[str], filename: str, write: Callable[[Path], object]
) -> Path:
    """Return the model stored under `key`, first calling `write(path)` if it is absent or damaged.

    `write` may put external data beside the path. `label` only helps people who look at the cache.
    """
    with _locked_entry(label, key) as folder:
        if not _is_intact(folder):
            _fill(folder, _plain(filename), write)
    return folder / _plain(filename)


def is_cached(label: str, key: Sequence[str]) -> bool:
    """Whether a model is stored under `key`, and its files still have their checksums."""
    with _locked_entry(label, key) as folder:
        return _is_intact(folder)


@contextmanager
def _locked_entry(label: str, key: Sequence[str]) -> Iterator[Path]:
    try:
        folder = cache_dir("models") / f"{_plain(label)}-{digest_values(*key)[:16]}"
        # The kernel frees the lock of a killed process, so there is no need for a timeout.
        with FileLock(f"{folder}.lock"):
            yield folder
    except OSError as error:
        fix = "free some space, or point XDG_CACHE_HOME at a folder that can be written"
        raise RunError(f"cannot store {label} in the model cache: {error}; {fix}") from error


def _plain(name: str) -> str:
    """Reduce any text to a short file name that cannot leave its folder."""
    return re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII)[-64:].lstrip(".") or "model"


def _checksums(folder: Path) -> bytes:
    names = sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
    checksums = {name: file_sha256(folder / name) for name in names if name != _MANIFEST}
    return json.dumps(checksums).encode()


def _is_intact(folder: Path) -> bool:
    manifest = folder / _MANIFEST
    return manifest.is_file() and manifest.read_bytes() == _checksums(folder)


def _fill(folder: Path, filename: str, write: Callable[[Path], object]) -> None:
    # Under the lock, whatever has the entry's name is damaged or was left by a killed process.
    for stale in (folder, *folder.parent.glob(f"{folder.name}.*.partial")):
        shutil.rmtree(stale, ignore_errors=True)
    with TemporaryDirectory(".partial", f"{folder.name}.", folder.parent) as scratch:
        fresh = Path(scratch, "entry")
        fresh.mkdir()
        write(fresh / filename)
        (fresh / _MANIFEST).write_bytes(_checksums(fresh))
        fresh.rename(folder)
