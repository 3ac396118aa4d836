"""A store's files in a folder."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from perfgate.errors import RunError
from perfgate.files import make_ignored_dir, write_atomically


@dataclass(frozen=True)
class Folder:
    """Names are unique and each file appears whole, so writers need no lock."""

    root: Path

    def paths(self, folder: str) -> Iterator[str]:
        """Lists one day at a time, so that finding the newest runs never visits the old ones."""
        try:
            with os.scandir(self.root / folder) as listing:
                children = sorted(((each.name, each.is_dir()) for each in listing), reverse=True)
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            raise RunError(f"cannot read {error.filename}: {error.strerror}") from error
        for name, is_folder in children:
            yield from self.paths(f"{folder}/{name}") if is_folder else [f"{folder}/{name}"]

    def read(self, paths: Sequence[str]) -> list[bytes | None]:
        return [_read(self.root / path) for path in paths]

    def add(self, files: Mapping[str, bytes], message: str) -> None:
        try:
            make_ignored_dir(self.root)
            for name, content in files.items():
                path = self.root / name
                if not path.exists():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    write_atomically(path, content)
        except OSError as error:
            raise RunError(
                f"cannot write to the store {self.root}: {error.strerror}; choose another --store"
            ) from error

    def remove(self, paths: Sequence[str], message: str) -> None:
        for path in paths:
            (self.root / path).unlink(missing_ok=True)
            with suppress(OSError):  # the day has other runs
                (self.root / path).parent.rmdir()


def _read(file: Path) -> bytes | None:
    try:
        return file.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise RunError(f"cannot read {file}: {error.strerror}") from error
