"""Keeps a package's bytecode in the temporary folder, where it may not go beside the source.

perfgate leaves the user's tree as it is. Without this, each worker of that side would compile the
engine again, and always start later than the other side's.
"""

from __future__ import annotations

import importlib.util
import sys
import tempfile
from importlib import machinery
from pathlib import Path
from types import CodeType


class _Loader(machinery.SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        before = sys.pycache_prefix, sys.dont_write_bytecode
        sys.pycache_prefix, sys.dont_write_bytecode = f"{tempfile.gettempdir()}/bytecode", False
        try:
            return super().get_code(fullname)
        finally:
            sys.pycache_prefix, sys.dont_write_bytecode = before


def cache_elsewhere(package: str) -> None:
    """Call before the package is imported. One that has its bytecode already is left alone."""
    spec = importlib.util.find_spec(package)
    if not (sys.dont_write_bytecode and spec and spec.origin and spec.cached):
        return
    if Path(spec.cached).exists():
        return
    root = Path(spec.origin).parent

    def finder_for(folder: str) -> machinery.FileFinder:
        if not Path(folder).is_relative_to(root):
            raise ImportError("another hook takes this folder")
        return machinery.FileFinder(
            folder,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (_Loader, machinery.SOURCE_SUFFIXES),
            (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
        )

    sys.path_hooks.insert(0, finder_for)
