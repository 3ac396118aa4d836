"""Checksums of a file, and of a model together with its external data."""

import hashlib
from pathlib import Path

from perfgate.errors import UsageError
from perfgate.zoo.model_file import external_files, read_model, refuse_lfs_pointer
from perfgate.zoo.remembering import once_for_large_files


@once_for_large_files
def file_sha256(path: Path) -> str:
    """Return a file's checksum, as sha256sum prints it."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def model_digest(path: Path) -> str:
    """Return a checksum that changes with any byte of an ONNX model or of its external data.

    For a model in one file, it is that file's own. Raises UsageError if the model is unusable.
    """
    files = [path, *(path.parent / name for name in external_files(read_model(path)))]
    try:
        for file in files:
            refuse_lfs_pointer(file)
        digests = [file_sha256(file) for file in files]
    except OSError as error:
        cause = f"cannot read the model's data in {error.filename}: {error.strerror}"
        raise UsageError(f"{cause}; put that file beside the model") from None
    return digests[0] if len(files) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()
