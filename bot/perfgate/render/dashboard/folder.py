"""Puts the site's files in a folder that may also hold the user's own.

A manifest there lists what perfgate wrote, with digests. Nothing else is replaced or removed, and
neither is a file that was edited since.
"""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from perfgate.errors import RunError, UsageError
from perfgate.files import is_replaceable, make_ignored_dir, write_atomically

_MANIFEST = "perfgate-site.json"
_DIGESTS = TypeAdapter(dict[str, set[str]])
# A site that has no manifest is known by its page.
_PAGE_START = r"(?s)\s*<!doctype html>.*<title>perfgate history</title>.*static/dashboard\.css"
_DATA_FILES = "data/perfgate-" + 12 * "[0-9a-f]" + ".js"


def replace_site(folder: Path, files: Mapping[str, bytes]) -> None:
    """`files` are by their path in the site, in the order of writing."""
    try:
        new = {name: {_digest(content)} for name, content in files.items()}
        own = dict(_own_files(folder, new))
        for name in (name for name in files if name not in own):
            if (folder / name).exists() or (folder / name).is_symlink():
                raise _refusal(folder / name)
        make_ignored_dir(folder)
        # Should this be cut short, the next build must know both the old files and the new.
        both = {name: own.get(name, set()) | new.get(name, set()) for name in own | new}
        write_atomically(folder / _MANIFEST, _DIGESTS.dump_json(both))
        for name, content in files.items():
            if own.get(name) != new[name]:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                write_atomically(folder / name, content)
        for name in own.keys() - files.keys():
            (folder / name).unlink()
        write_atomically(folder / _MANIFEST, _DIGESTS.dump_json(new))
    except OSError as error:
        raise RunError(
            f"cannot write the dashboard to {folder}: {error.strerror}; choose another --out"
        ) from error


def _own_files(folder: Path, new: Mapping[str, set[str]]) -> Iterator[tuple[str, set[str]]]:
    """The files whose loss costs nothing, each with its digest."""
    listed, page = _read_manifest(folder / _MANIFEST), folder / "index.html"
    is_unlisted_site = not listed and page.is_file() and page.stat().st_size > 0
    is_unlisted_site = is_unlisted_site and is_replaceable(page, _PAGE_START)
    data = (file.relative_to(folder).as_posix() for file in folder.glob(_DATA_FILES))
    for name in {*new, *data}:
        if (file := folder / name).is_file() and not file.is_symlink():
            digest = _digest(file.read_bytes())
            if is_unlisted_site or digest in listed.get(name, set()) | new.get(name, set()):
                yield name, {digest}


def _read_manifest(file: Path) -> dict[str, set[str]]:
    try:
        return _DIGESTS.validate_json(file.read_bytes())
    except FileNotFoundError:
        return {}
    except ValidationError:
        raise _refusal(file) from None


def _refusal(file: Path) -> UsageError:
    fix = "move it away, or choose another --out"
    return UsageError(f"{file} is not as perfgate wrote it, and would be replaced; {fix}")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
