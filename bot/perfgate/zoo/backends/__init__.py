"""The `backend` key of `models.yaml`: a word, or a mapping whose first key says its kind."""

from collections.abc import Mapping
from difflib import get_close_matches
from enum import StrEnum

from perfgate.zoo import spelling
from perfgate.zoo.backends.command import CommandSpec
from perfgate.zoo.backends.engine import EngineSpec
from perfgate.zoo.backends.onnxruntime import OnnxRuntimeSpec
from perfgate.zoo.backends.spec import BackendSpec

BY_WORD: Mapping[str, BackendSpec] = {
    "engine": EngineSpec(),
    "onnxruntime": OnnxRuntimeSpec(),
}
BY_KEY: Mapping[str, type[BackendSpec]] = {"command": CommandSpec}

BackendWord = StrEnum("BackendWord", list(BY_WORD))  # type: ignore[misc]
BackendWord.__doc__ = "A backend that comes with perfgate."


def spec_type(written: object) -> type[BackendSpec]:
    """The kind that a mapping is meant as, also if its key is misspelt."""
    keys = map(str, written) if isinstance(written, dict) else ()
    meant = (kind for key in keys for kind in get_close_matches(key, BY_KEY, 1))
    return BY_KEY[next(meant, "command")]


def parse_backend(value: object) -> BackendSpec:
    if isinstance(value, BackendSpec):
        return value
    if isinstance(value, dict):
        return spec_type(value).model_validate(value)
    word = str(spelling.as_keyword(value))
    if word not in BY_WORD:
        raise ValueError(f"write {', '.join(BY_WORD)} or {{command: [PROGRAM, ARGUMENT]}}")
    return BY_WORD[word]
