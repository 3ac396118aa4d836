"""Named arrays in an .npz file, without pickle. Equal arrays give equal bytes."""

import importlib
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]

_USER_DEFINED_DTYPE = 2  # what `dtype.isbuiltin` is for bfloat16 and the 8-bit floats


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """A type that NumPy's format lacks is named in its member's comment."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            member, stored = zipfile.ZipInfo(f"{name}.npy"), _storable(array)
            member.comment = b"" if stored is array else array.dtype.name.encode()
            with archive.open(member, "w", force_zip64=True) as file:
                np.lib.format.write_array(file, stored, allow_pickle=False)


def read_arrays(path: Path) -> Arrays:
    """Also what numpy.savez wrote. Raises ValueError if the file is damaged."""
    arrays = {}
    with path.open("rb") as whole:
        try:
            archive = zipfile.ZipFile(whole)
            for member in archive.infolist():
                with archive.open(member) as file:
                    array = np.lib.format.read_array(file, allow_pickle=False)
                name = member.filename.removesuffix(".npy")
                arrays[name] = _restored(array, member.comment.decode() or array.dtype.name)
        except Exception as error:  # damage raises a dozen kinds, a tokenizer's among them
            raise ValueError(f"{path.name} is damaged: {error}") from error
    return arrays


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


def dtype_named(name: str) -> np.dtype[Any]:
    """NumPy's type of that name, or else one such as bfloat16."""
    if name not in np.sctypeDict:
        importlib.import_module("ml_dtypes")  # which teaches NumPy their names
    return np.dtype(name)


def _storable(array: Array) -> Array:
    if array.dtype.hasobject:
        return array.astype(str)
    if array.dtype.isbuiltin == _USER_DEFINED_DTYPE:
        return array.view(f"u{array.dtype.itemsize}")
    return array


def _restored(array: Array, dtype: str) -> Array:
    if dtype == "object":
        return array.astype(object)
    if dtype == array.dtype.name:
        return array
    return array.view(dtype_named(dtype))
