"""The runs that an unfinished bisection has made, kept so that the same command resumes it."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from perfgate.cache import cache_dir
from perfgate.errors import UsageError
from perfgate.files import write_atomically
from perfgate.records import Run, from_json, to_json
from perfgate.system.digests import digest_values


@dataclass(frozen=True)
class KeptRuns:
    """A key is a tuple that JSON can hold, and names a file by its digest."""

    folder: Path

    @classmethod
    def of(cls, key: tuple[object, ...]) -> Self:
        return cls(cache_dir("bisect") / digest_values(key))

    def __len__(self) -> int:
        return len(list(self.folder.glob("*.json")))

    def recall(self, key: tuple[object, ...]) -> Run | None:
        """None also for a damaged file, whose run is then made again."""
        file = self._file(key)
        try:
            return from_json(Run, file.read_bytes(), str(file))
        except (FileNotFoundError, UsageError):
            return None

    def keep(self, key: tuple[object, ...], run: Run) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        write_atomically(self._file(key), to_json(run))

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _file(self, key: tuple[object, ...]) -> Path:
        return self.folder / f"{digest_values(key)}.json"
