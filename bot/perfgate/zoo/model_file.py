"""Opens a model file as ONNX, or says why it cannot."""

import math
from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from perfgate.errors import UsageError
from perfgate.system.digests import once_for_large_files

READS_ONLY_SHAPES = ("Shape", "Size")
# Shapes and offsets are smaller than this; of a larger tensor, the bot needs only the shape.
_MAX_CONSTANT_SIZE = 1024
_VALUE_FIELDS = ("raw_data", "float_data", "double_data", "int32_data", "int64_data", "uint64_data")
_LFS_POINTER_START = b"version https://git-lfs"


def read_model(path: Path) -> onnx.ModelProto:
    """Load a model without the values of its weights. Raises UsageError if it is not ONNX."""
    check_model_file(path)
    return onnx.load_model_from_string(_read_without_weights(path))


@once_for_large_files
def _read_without_weights(path: Path) -> bytes:
    try:
        model = onnx.load_model(path, format="protobuf", load_external_data=False)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output or not _has_readable_names(model):
        raise UsageError(f"{path} is not an ONNX model, or is damaged; export or fetch it again")
    for tensor in filter(is_weight, _tensors(model)):
        for field in _VALUE_FIELDS:
            tensor.ClearField(field)
    return bytes(model.SerializeToString())


def is_weight(tensor: onnx.TensorProto) -> bool:
    """Tell whether `read_model` leaves this tensor's values out."""
    return math.prod(tensor.dims) > _MAX_CONSTANT_SIZE or bool(tensor.external_data)


def check_model_file(path: Path) -> None:
    """Refuse a model that cannot be opened, or whose content was never fetched."""
    try:
        path.open("rb").close()
    except OSError as error:
        raise UsageError(f"cannot read the model {path}: {error.strerror}; fix the path") from None
    refuse_lfs_pointer(path)


def refuse_lfs_pointer(path: Path) -> None:
    """Raise UsageError if git left a pointer in place of the file's content."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER_START)) == _LFS_POINTER_START:
            fix = "run `git lfs pull` (for the base, `git lfs fetch --all`)"
            raise UsageError(f"{path} is a Git LFS pointer whose content was never fetched; {fix}")


def walk_graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """Yield a graph, and the bodies of its If, Loop and Scan nodes at any depth."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from walk_graphs(attribute.g)


def walk_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Yield a graph's nodes, and then those of the bodies inside it."""
    return (node for each in walk_graphs(graph) for node in each.node)


def external_files(model: onnx.ModelProto) -> list[str]:
    """Name the files, relative to the model's folder, that hold its external data."""
    fields = (field for tensor in _tensors(model) for field in tensor.external_data)
    locations = sorted({field.value for field in fields if field.key == "location"})
    for location in locations:
        if Path(location).is_absolute() or ".." in Path(location).parts:
            cause = f"the model keeps data in {location!r}, outside its own folder"
            raise UsageError(f"{cause}; save it again with the data beside it")
    return locations


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Yield the tensors of a model's graph and functions, and of the bodies inside them."""
    bodies: list[onnx.GraphProto | onnx.FunctionProto] = [model.graph, *model.functions]
    for body in bodies:
        if isinstance(body, onnx.GraphProto):
            yield from body.initializer
            for sparse in body.sparse_initializer:
                yield from (sparse.values, sparse.indices)
        for node in body.node:
            for attribute in node.attribute:
                if attribute.HasField("t"):
                    yield attribute.t
                if attribute.HasField("g"):
                    bodies.append(attribute.g)


def _has_readable_names(model: onnx.ModelProto) -> bool:
    """Protobuf does not refuse text that is not UTF-8, but hands it over as bytes."""
    inputs = model.graph.input
    names = [value.name for value in inputs]
    names += [dim.dim_param for value in inputs for dim in value.type.tensor_type.shape.dim]
    names += [field.value for tensor in _tensors(model) for field in tensor.external_data]
    return all(isinstance(name, str) for name in names)
