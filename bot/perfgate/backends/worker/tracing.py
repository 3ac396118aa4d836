"""Notes which Python functions a piece of work enters."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType


class Tracer:
    """Without `enabled`, it notes nothing and costs nothing."""

    def __init__(self, *, enabled: bool) -> None:
        self._enabled = enabled
        # By identity, since code objects of different files can be equal.
        self._entered: dict[int, CodeType] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        if not self._enabled:
            yield
            return
        before = sys.gettrace()
        threading.settrace(self._note)
        sys.settrace(self._note)
        try:
            yield
        finally:
            sys.settrace(before)
            threading.settrace(before)

    def entered(self, folder: str) -> dict[str, list[str]]:
        """For each file under `folder` that was imported, the names of the functions that ran."""
        files = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
        names: dict[str, set[str]] = {
            file: set() for file in files if isinstance(file, str) and file.startswith(folder)
        }
        for code in list(self._entered.values()):
            if code.co_filename.startswith(folder):
                names.setdefault(code.co_filename, set()).add(code.co_qualname)
        return {file.removeprefix(folder): sorted(found) for file, found in names.items()}

    def _note(self, frame: FrameType, event: str, argument: object) -> None:
        self._entered[id(frame.f_code)] = frame.f_code
