"""How a new model file is called differently from the old one, and what of that breaks a caller."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import onnx

from perfgate.records import InterfaceChange
from perfgate.zoo.model_file import walk_nodes
from perfgate.zoo.shapes import declared_dims, format_shape


@dataclass(frozen=True)
class _Port:
    """An input or an output. An input that has a value in the file `is_optional`."""

    name: str
    type: str
    dims: tuple[int | str, ...] | None
    is_optional: bool


def interface_changes(old: onnx.ModelProto, new: onnx.ModelProto) -> tuple[InterfaceChange, ...]:
    """Those that break a caller come first."""
    found = [
        *_port_changes("input", _ports(old, old.graph.input), _ports(new, new.graph.input)),
        *_port_changes("output", _ports(old, old.graph.output), _ports(new, new.graph.output)),
        *_version_changes(old, new),
    ]
    return tuple(sorted(found, key=lambda change: not change.breaks_callers))


def _ports(model: onnx.ModelProto, values: Sequence[onnx.ValueInfoProto]) -> dict[str, _Port]:
    weights = {tensor.name for tensor in model.graph.initializer}
    weights -= {value.name for value in model.graph.output}
    return {
        value.name: _Port(value.name, _type(value), declared_dims(value), value.name in weights)
        for value in values
    }


def _type(value: onnx.ValueInfoProto) -> str:
    if value.type.HasField("tensor_type"):
        return str(onnx.TensorProto.DataType.Name(value.type.tensor_type.elem_type)).lower()
    return (value.type.WhichOneof("value") or "undefined").removesuffix("_type")


def _port_changes(
    kind: str, old: dict[str, _Port], new: dict[str, _Port]
) -> Iterator[InterfaceChange]:
    gone = [name for name, port in old.items() if name not in new and not port.is_optional]
    added = [name for name, port in new.items() if name not in old and not port.is_optional]
    renamed = dict(zip(gone, added, strict=True)) if len(gone) == len(added) else {}
    for name, other in renamed.items():
        yield _breaking(f"{kind} {name} is renamed to {other}")
    for name in () if renamed else gone:
        yield _breaking(f"{kind} {name} is removed")
    for name in () if renamed else added:
        yield InterfaceChange(description=f"{kind} {name} is new", breaks_callers=kind == "input")
    for name, before in old.items():
        if (after := new.get(renamed.get(name, name))) and not before.is_optional:
            yield from _own_changes(kind, before, after)
    # Callers feed inputs by name, but unpack outputs by place.
    kept = [renamed.get(name, name) for name in old if renamed.get(name, name) in new]
    if kind == "output" and kept != list(new)[: len(kept)]:
        yield _breaking(f"the outputs now come in the order {', '.join(new)}")


def _own_changes(kind: str, old: _Port, new: _Port) -> Iterator[InterfaceChange]:
    port = f"{kind} {new.name}"
    if old.type != new.type and "undefined" not in (old.type, new.type):
        yield _breaking(f"{port} goes from {old.type} to {new.type}")
    if old.dims is None or new.dims is None:
        return
    if len(old.dims) != len(new.dims):
        yield _breaking(f"{port} goes from {format_shape(old.dims)} to {format_shape(new.dims)}")
        return
    for axis, (was, now) in enumerate(zip(old.dims, new.dims, strict=True)):
        if isinstance(was, int) and isinstance(now, int) and was != now:
            yield _breaking(f"axis {axis} of {port} goes from {was} to {now}")
        # An exporter may know more or less of an output's shape, which stays what it was.
        elif kind == "input" and isinstance(was, str) and isinstance(now, int):
            name = "" if was == "?" else f" ({was})"
            yield _breaking(f"axis {axis}{name} of {port} is now fixed at {now}")
        elif kind == "input" and isinstance(was, int) and isinstance(now, str):
            yield InterfaceChange(description=f"axis {axis} of {port} is no longer fixed at {was}")


def _version_changes(old: onnx.ModelProto, new: onnx.ModelProto) -> Iterator[InterfaceChange]:
    """These matter only to a runtime older than the one that has just run the file."""
    before, after = map(_versions, (old, new))
    for name, version in after.items():
        if name not in before:
            yield InterfaceChange(description=f"{name} {version} is new")
        elif before[name] != version:
            yield InterfaceChange(description=f"{name} goes from {before[name]} to {version}")


def _versions(model: onnx.ModelProto) -> dict[str, int]:
    """Quantisers list every domain that they know, so only those in use count."""
    used = {node.domain for node in walk_nodes(model.graph)}
    opsets = {
        f"{each.domain} opset".removeprefix("ai.onnx ").strip(): each.version
        for each in model.opset_import
        if each.domain in (*used, "", "ai.onnx")
    }
    return opsets | {"IR version": model.ir_version}


def _breaking(description: str) -> InterfaceChange:
    return InterfaceChange(description=description, breaks_callers=True)
