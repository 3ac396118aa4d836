"""Named arrays in one file, without pickle: a line of JSON, then each array in NumPy's format."""

import importlib
import json
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

_USER_DEFINED_DTYPE = 2  # what `dtype.isbuiltin` is for bfloat16 and the 8-bit floats


def write_arrays(path: Path, arrays: Mapping[str, NDArray[Any]]) -> None:
    with path.open("wb") as file:
        header = [[name, array.dtype.name] for name, array in arrays.items()]
        file.write(json.dumps(header).encode() + b"\n")
        # Given a real file, NumPy writes from C, and its error for a full disk names no cause.
        stream: Any = SimpleNamespace(write=file.write)
        for array in arrays.values():
            np.save(stream, _storable(array), allow_pickle=False)


def read_arrays(path: Path) -> Arrays:
    """The arrays that `write_arrays` wrote. Raises ValueError if the file is damaged."""
    with path.open("rb") as file:
        try:
            header = json.loads(file.readline())
            return {
                str(name): _restored(np.lib.format.read_array(file, allow_pickle=False), dtype)
                for name, dtype in header
            }
        except Exception as error:  # damage raises a dozen kinds, a tokenizer's among them
            raise ValueError(f"{path.name} is damaged: {error}") from error


def flatten_outputs(outputs: Mapping[str, Any]) -> Arrays:
    """Outputs as plain arrays: a sequence becomes `name[0]`, `name[1]`; a map, its values."""
    arrays: Arrays = {}
    for name, value in outputs.items():
        if isinstance(value, list):
            arrays |= flatten_outputs({f"{name}[{i}]": item for i, item in enumerate(value)})
        elif isinstance(value, dict):
            arrays[name] = np.asarray([value[key] for key in sorted(value)])
        elif value is not None:
            arrays[name] = np.asarray(value)
    return arrays


def _storable(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.hasobject:
        return array.astype(str)
    if array.dtype.isbuiltin == _USER_DEFINED_DTYPE:
        return array.view(f"u{array.dtype.itemsize}")
    return array


def _restored(array: NDArray[Any], dtype: str) -> NDArray[Any]:
    if dtype == "object":
        return array.astype(object)
    if dtype == array.dtype.name:
        return array
    extension: np.dtype[Any] = np.dtype(getattr(importlib.import_module("ml_dtypes"), dtype))
    return array.view(extension)
