"""Where the caches live."""

from pathlib import Path

import platformdirs

from perfgate.files import make_ignored_dir


def cache_dir(name: str) -> Path:
    """Return the folder, created on demand, for one kind of cached thing, such as "models"."""
    return make_ignored_dir(platformdirs.user_cache_path("perfgate") / name)
