"""The checksum and the size of a model with its external data."""

import hashlib
from contextlib import suppress
from pathlib import Path

from perfgate.errors import UsageError
from perfgate.system.digests import file_sha256
from perfgate.zoo.model_file import external_files, read_model, refuse_lfs_pointer
from perfgate.zoo.tensorflow_files import find_tensorflow_model


def check_sha256(path: Path, sha256: str | None, origin: str) -> None:
    """Raise UsageError if the zoo gives a checksum, and the file from `origin` has another."""
    if sha256 and (found := file_sha256(path)) != sha256:
        cause = f"the checksum of {origin} is {found}, but the zoo expects {sha256}"
        raise UsageError(f"{cause}; restore the file, or update `sha256` if it is meant to change")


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
        fix = "put that file beside the model, whose source must then be a path or hf://, not a URL"
        raise UsageError(f"{cause}; {fix}") from None
    return digests[0] if len(files) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()


def model_bytes(path: Path) -> int:
    """The size of a model of any format: a file or a folder, with any external data of ONNX's."""
    if converted := find_tensorflow_model(path):
        files = converted.files
    else:
        files = [path, *path.rglob("*")]
        with suppress(UsageError):
            files += [path.parent / name for name in external_files(read_model(path))]
    return sum(file.stat().st_size for file in files if file.is_file())
