"""The `backend` key of `models.yaml`: a word, or a mapping whose first key says its kind."""

from collections.abc import Mapping
from difflib import get_close_matches
from enum import StrEnum
from functools import reduce
from operator import or_
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from perfgate.zoo import spelling
from perfgate.zoo.backends.command import CommandSpec
from perfgate.zoo.backends.engine import EngineSpec
from perfgate.zoo.backends.module import ModuleSpec, bundled
from perfgate.zoo.backends.onnxruntime import OnnxRuntimeSpec
from perfgate.zoo.backends.serve import ServeSpec
from perfgate.zoo.backends.spec import BackendSpec

BY_WORD: Mapping[str, BackendSpec] = {
    "engine": EngineSpec(),
    "onnxruntime": OnnxRuntimeSpec(),
    "openvino": bundled("openvino"),
}
BY_KEY: Mapping[str, type[BackendSpec]] = {
    "module": ModuleSpec,
    "serve": ServeSpec,
    "command": CommandSpec,
}
_LIKENESS = 0.7  # of a misspelt key; "device" is not like "serve"

BackendWord = StrEnum("BackendWord", list(BY_WORD))  # type: ignore[misc]
BackendWord.__doc__ = "A backend that comes with perfgate."


def is_timed_from_outside(name: str) -> bool:
    """Whether a backend of this name in a record tells its own times, and need give no more."""
    return not BY_KEY.get(name, BackendSpec).stays_loaded


def spec_type(written: object) -> type[BackendSpec]:
    """The kind that a mapping is meant as, also if its key is misspelt."""
    keys = list(map(str, written)) if isinstance(written, dict) else []
    meant = (kind for key in keys for kind in get_close_matches(key, BY_KEY, 1, _LIKENESS))
    return BY_KEY[next((key for key in keys if key in BY_KEY), None) or next(meant, "command")]


def parse_backend(value: object) -> BackendSpec:
    if isinstance(value, BackendSpec):
        return value
    if isinstance(value, list) and value:
        # Each has been made an entry of its own, except in `defaults`.
        first, *_ = map(parse_backend, value)
        return first
    if isinstance(value, dict):
        return spec_type(value).model_validate(value)
    word = str(spelling.as_keyword(value))
    if word not in BY_WORD:
        others = "{module: NAME}, {serve: [PROGRAM]} or {command: [PROGRAM, ARGUMENT]}"
        raise ValueError(f"write {', '.join(BY_WORD)}, {others}")
    return BY_WORD[word]


_WRITTEN: Any = reduce(or_, BY_KEY.values(), BackendWord)
BackendField = Annotated[
    BackendSpec,
    PlainValidator(parse_backend, json_schema_input_type=_WRITTEN | list[_WRITTEN]),
    PlainSerializer(lambda spec: spec.written()),
]
