"""Records to and from JSON, with their format version checked."""

import json
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from perfgate.errors import UsageError
from perfgate.records.fields import first_mistake
from perfgate.records.report import Acceptance, Pin, Report
from perfgate.records.run import FORMAT_VERSION, Run
from perfgate.records.sweep import SweepState

Document = TypeVar("Document", Report, Run, Acceptance, Pin, SweepState)

_ADAPTERS: dict[type, TypeAdapter[Any]] = {
    kind: TypeAdapter(kind) for kind in (Report, Run, Acceptance, Pin, SweepState)
}


class NewerFormatError(UsageError):
    """The file may be sound, but a later release wrote it."""


def to_json(document: Document, *, indent: int | None = None) -> bytes:
    """UTF-8 JSON that ends with a newline."""
    adapter = _ADAPTERS[type(document)]
    try:
        return adapter.dump_json(document, indent=indent) + b"\n"
    except ValueError:
        # A file name or argument that is not UTF-8 must not cost the measurements around it.
        fields = adapter.dump_python(document, mode="json")
        return f"{json.dumps(fields, indent=indent, ensure_ascii=False)}\n".encode(errors="replace")


def from_json(kind: type[Document], data: bytes, origin: str) -> Document:
    """Read untrusted bytes; `origin` names them in the `UsageError` that refuses them."""
    noun = kind.__name__.lower()
    try:
        fields = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{origin} is not a perfgate {noun}: invalid JSON ({error})") from error
    version = fields.get("version") if isinstance(fields, dict) else None
    if type(version) is not int or version < 1:
        raise UsageError(f"{origin} is not a perfgate {noun}: it has no format version")
    if version > FORMAT_VERSION:
        raise NewerFormatError(
            f"{origin} has {noun} format version {version}, and this perfgate reads up to "
            f"version {FORMAT_VERSION}; upgrade perfgate"
        )
    try:
        document: Document = _ADAPTERS[kind].validate_json(data)
    except ValidationError as error:
        raise UsageError(f"{origin} is a damaged {noun}: {first_mistake(error)}") from error
    return document
