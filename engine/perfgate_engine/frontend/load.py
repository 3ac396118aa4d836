"""Load a model from a file or a proto, and refuse at once what can never run."""

import mmap
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from perfgate_engine.errors import ModelError, UnsupportedError
from perfgate_engine.frontend.bodies import BodyReader, plain_domain, read_declaration, read_opsets
from perfgate_engine.frontend.functions import has_function
from perfgate_engine.frontend.model import Body, Declaration, Library, Model, Operation
from perfgate_engine.frontend.registry import find_converter
from perfgate_engine.frontend.tensors import TensorReader, is_numeric, read_stored
from perfgate_engine.frontend.wire import parse_without_weights
from perfgate_engine.ir.types import Array

ModelSource = str | os.PathLike[str] | onnx.ModelProto

_BLOCKED = "com.microsoft.nchwc"
_BLOCKED_ADVICE = (
    ". ONNX Runtime laid this file out for one kind of processor: use the original model, "
    "or save it with ORT_ENABLE_EXTENDED"
)


def load_model(source: ModelSource) -> Model:
    """Raises ModelError, or UnsupportedError for an operator or a type that the engine lacks."""
    if isinstance(source, onnx.ModelProto):
        return _read_model(source, {}, None)
    path = Path(source)
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as view:
            proto, stored = parse_without_weights(view)
        weights = {t.header.name: read_stored(t.header, path, t.span) for t in stored}
    except OSError as error:
        raise ModelError(f"cannot read the model {path}: {error.strerror}") from error
    except (DecodeError, ValueError) as error:
        raise ModelError(f"{path} is not an ONNX model, or is damaged or cut short") from error
    return _read_model(proto, weights, path)


def _read_model(proto: onnx.ModelProto, weights: Mapping[str, Array], path: Path | None) -> Model:
    if not proto.graph.output:
        raise ModelError(f"{path or 'the proto'} is not an ONNX model: it has no graph outputs")
    functions = {(plain_domain(f.domain), f.name, f.overload): f for f in proto.functions}
    library = Library(read_opsets(proto.opset_import), functions, path)
    body = BodyReader(library.opsets, TensorReader(path)).read_graph(proto.graph, weights, "")
    for name in body.captures:
        raise ModelError(f"{_user_of(name, body)} needs {name!r}, which nothing defines")
    _check_operators(body.all_operations(), library)
    for value in proto.graph.output:
        _tensors_of(value, body)
    inputs = {value.name: _read_input(value, body) for value in proto.graph.input}
    return Model(body, inputs, library)


def _check_operators(operations: Iterable[Operation], library: Library) -> None:
    """Names every missing operator at once, so that users need not find them one by one."""
    missing: dict[str, Operation] = {}
    for operation in operations:
        if not find_converter(operation) and not has_function(operation, library):
            missing.setdefault(operation.full_operator, operation)
    if missing:
        first, *others = missing
        also = f"; nor are {', '.join(others)}" if others else ""
        advice = _BLOCKED_ADVICE * any(op.domain == _BLOCKED for op in missing.values())
        raise UnsupportedError(f"{missing[first]}: this operator is not supported{also}{advice}")


def _read_input(value: onnx.ValueInfoProto, body: Body) -> Declaration:
    tensors, is_sequence = _tensors_of(value, body)
    declared = read_declaration(tensors)
    if declared is None:
        raise ModelError(f"input {value.name!r} has no element type")
    if not is_numeric(declared.dtype):
        kind = onnx.TensorProto.DataType.Name(tensors.tensor_type.elem_type).lower()
        raise UnsupportedError(f"{_user_of(value.name, body)}: {kind} tensors are not supported")
    is_optional = value.type.HasField("optional_type")
    return replace(declared, is_sequence=is_sequence, is_optional=is_optional)


def _tensors_of(value: onnx.ValueInfoProto, body: Body) -> tuple[onnx.TypeProto, bool]:
    """The type of its tensors, and whether it is a sequence of them."""
    type = value.type
    type = type.optional_type.elem_type if type.HasField("optional_type") else type
    is_sequence = type.HasField("sequence_type")
    type = type.sequence_type.elem_type if is_sequence else type
    if (kind := type.WhichOneof("value")) not in (None, "tensor_type"):
        raise UnsupportedError(
            f"{_user_of(value.name, body)}: a model's inputs and outputs must be tensors or "
            f"sequences of them, but {value.name!r} holds a {kind.replace('_', ' ')}"
        )
    return type, is_sequence


def _user_of(name: str, body: Body) -> str:
    users = (op for op in body.operations if name in op.reads or name in op.outputs)
    return str(next(users, "the graph"))
