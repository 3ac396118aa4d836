"""Reads an input's values from a .npy, .npz or .pb file. Nothing is ever unpickled."""

import zipfile
from pathlib import Path

import numpy as np
import onnx

from perfgate.errors import UsageError
from perfgate.system.arrays import Array
from perfgate.zoo.limits import MAX_INPUT_BYTES
from perfgate.zoo.model_file import refuse_lfs_pointer
from perfgate.zoo.spelling import suggest


def read_tensor(path: Path, input_name: str) -> Array:
    """Return the file's tensor: from an archive, the one named after the input or the only one."""
    try:
        _check_size(path, path.stat().st_size)
        refuse_lfs_pointer(path)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}; fix the path in `file`") from None
    try:
        match path.suffix.lower():
            case ".npy":
                return np.asarray(np.lib.format.open_memmap(path, mode="r"))
            case ".npz":
                return _read_archive(path, input_name)
            case ".pb":
                return _read_protobuf(path)
    except UsageError:
        raise
    except Exception as error:  # damage raises a dozen kinds, a tokenizer's among them
        fix = "save a plain array of numbers, as numpy.save does"
        raise UsageError(f"{path} holds no tensor that can be read; {fix}") from error
    raise UsageError(f"cannot tell the format of {path}; use a .npy, .npz or .pb file")


def _read_archive(path: Path, input_name: str) -> Array:
    with zipfile.ZipFile(path) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        name = next(iter(members)) if len(members) == 1 else input_name
        if name not in members:
            raise UsageError(f"{path} has no array {name!r}; {suggest(name, members)}")
        _check_size(path, members[name].file_size)
        with archive.open(members[name]) as file:
            return np.lib.format.read_array(file, allow_pickle=False)


def _read_protobuf(path: Path) -> Array:
    tensor = onnx.load_tensor(path, format="protobuf")
    if tensor.external_data:
        raise UsageError(f"{path} keeps its values in another file; save them as .npy")
    return onnx.numpy_helper.to_array(tensor)


def _check_size(path: Path, size_bytes: int) -> None:
    if size_bytes > MAX_INPUT_BYTES:
        limit = f"{MAX_INPUT_BYTES // 1024**3} GiB"
        raise UsageError(f"{path} is over the limit of {limit} for inputs; use a smaller sample")
