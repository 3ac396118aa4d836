"""ONNX's tensors as arrays, wherever their bytes are kept."""

import math
import mmap
from pathlib import Path, PureWindowsPath
from weakref import WeakValueDictionary

import numpy as np
import onnx
from onnx import helper, numpy_helper

from perfgate_engine.errors import ModelError, UnsupportedError
from perfgate_engine.ir.types import BOOL, BYTES, Array, DType, packed_bytes


def dtype_of(element_type: int) -> DType:
    """The NumPy type for one of ONNX's numbers, such as `TensorProto.FLOAT`."""
    try:
        return np.dtype(helper.tensor_dtype_to_np_dtype(element_type))
    except KeyError:
        raise UnsupportedError(f"element type {element_type} is not supported") from None


def is_numeric(dtype: DType) -> bool:
    """Whether the engine computes with it: strings and complex numbers are left out."""
    return dtype.kind not in "OSUc"


def is_coded(dtype: DType) -> bool:
    """Whether it is a type of 8 bits or fewer that devices do not compute with."""
    return dtype.itemsize == 1 and dtype not in (BOOL, *BYTES)


class TensorReader:
    """Reads the tensors of one model. External data is mapped into memory, not copied."""

    def __init__(self, model_path: Path | None) -> None:
        self._model_path = model_path
        # A map holds a file descriptor, so tensors in one file share it.
        self._maps: WeakValueDictionary[Path, mmap.mmap] = WeakValueDictionary()

    def read(self, tensor: onnx.TensorProto) -> Array:
        try:
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                return self._read_external(tensor)
            return numpy_helper.to_array(tensor)
        except (ValueError, TypeError, KeyError, OSError) as error:
            raise ModelError(f"cannot read tensor {tensor.name!r}: {error}") from error

    def read_sparse(self, tensor: onnx.SparseTensorProto) -> Array:
        values, indices = self.read(tensor.values), self.read(tensor.indices)
        try:
            dense = np.zeros(tuple(tensor.dims), values.dtype)
            if indices.ndim == 1:
                np.put(dense, indices, values)
            else:
                dense[tuple(indices.T)] = values
        except (ValueError, TypeError, IndexError, MemoryError) as error:
            raise ModelError(f"cannot read tensor {tensor.values.name!r}: {error}") from error
        return dense

    def _read_external(self, tensor: onnx.TensorProto) -> Array:
        if self._model_path is None:
            raise ValueError("its data is in another file, so pass the model's path, not a proto")
        fields = {entry.key: entry.value for entry in tensor.external_data}
        path = locate_external_data(self._model_path, fields.get("location", ""))
        dtype, file_size = dtype_of(tensor.data_type), path.stat().st_size
        start = int(fields.get("offset", 0))
        length = int(fields.get("length", 0)) or packed_bytes(math.prod(tensor.dims), dtype)
        if not 0 <= start <= start + length <= file_size:
            raise ValueError(f"{fields['location']!r} is too short; fetch or export it again")
        # BLAS would copy a misaligned array on each use.
        if start % dtype.itemsize or length < mmap.PAGESIZE:
            return read_stored(tensor, path, range(start, start + length))
        return _decode(tensor, np.frombuffer(self._map(path), np.uint8, length, start))

    def _map(self, path: Path) -> mmap.mmap:
        mapped = self._maps.get(path)
        if mapped is None:
            with path.open("rb") as file:
                mapped = self._maps[path] = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return mapped


def read_stored(header: onnx.TensorProto, path: Path, span: range) -> Array:
    """A copy of the tensor whose raw bytes are a part of a file."""
    return _decode(header, np.fromfile(path, np.uint8, len(span), offset=span.start))


def locate_external_data(model_path: Path, location: str) -> Path:
    """The real file behind a location, which must not lead out of the model's folder."""
    folder = model_path.absolute().parent
    # Windows' rules know both kinds of separator, and drives.
    written = PureWindowsPath(location)
    path = (folder / location).resolve()
    homes = [folder.resolve(), *_hub_blob_folders(folder.resolve())]
    if written.anchor or ".." in written.parts or not any(map(path.is_relative_to, homes)):
        raise ValueError(f"its external data {location!r} lies outside the model's folder")
    if not path.is_file():
        raise ValueError(f"its external data {location!r} is missing; put it beside the model")
    return path


def _hub_blob_folders(folder: Path) -> list[Path]:
    """Where the links of a snapshot in the Hugging Face cache lead, if the folder is in one."""
    return [
        home / "blobs"
        for snapshots in folder.parents
        if snapshots.name == "snapshots" and "--" in snapshots.parent.name
        for home in (snapshots.parent, snapshots.parent.parent)
    ]


def _decode(header: onnx.TensorProto, raw: Array) -> Array:
    dtype = dtype_of(header.data_type)
    if dtype.itemsize > 1 or raw.size == math.prod(header.dims):
        return raw.view(dtype).reshape(tuple(header.dims))
    # Elements narrower than a byte are packed.
    packed = onnx.TensorProto(dims=header.dims, data_type=header.data_type, raw_data=raw.tobytes())
    return numpy_helper.to_array(packed)
