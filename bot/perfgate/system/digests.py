"""Content hashes, for cache keys and for telling whether two sides run the same thing."""

import hashlib
import json
from pathlib import Path

from perfgate.zoo.checksums import file_sha256


def digest_values(*values: object) -> str:
    """A hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def digest_source(folder: Path) -> str:
    """A hash of the names and contents of all files under `folder`, less Python's caches."""
    files = {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}
    return digest_values(
        {
            name.as_posix(): file_sha256(path)
            for name, path in files.items()
            if "__pycache__" not in name.parts
        }
    )
