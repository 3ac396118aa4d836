"""The `backend` key of `models.yaml` as types. Their docstrings are the help that editors show."""

import re
from enum import StrEnum
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from perfgate.zoo import spelling
from perfgate.zoo.fields import Arguments, Name, Section, Text
from perfgate.zoo.placeholders import SHAPE_OF, placeholders_in
from perfgate.zoo.units import parse_unit


class BuiltinBackend(StrEnum):
    """A backend that runs inside perfgate's own worker."""

    ENGINE = "engine"
    ONNXRUNTIME = "onnxruntime"


class Parser(StrEnum):
    """How to read a time from what a command prints."""

    JSON = "json"
    MIGRAPHX = "migraphx"
    TRTEXEC = "trtexec"
    ORT_PERF_TEST = "ort-perf-test"


def _regex(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"correct the regular expression ({error})") from None
    return text


def _unit(text: str) -> str:
    parse_unit(text)
    return text


class RegexParser(Section):
    """Reads a time or a rate from the last match of a regular expression."""

    regex: Annotated[Text, AfterValidator(_regex)]
    """Its first group, or one named value, is the number. One named unit, or the next, the unit."""
    unit: Annotated[Name, AfterValidator(_unit)] | None = None
    """Where the output has none: ns, us, ms or s for a time, inferences/s or runs/s for a rate."""

    @property
    def groups(self) -> tuple[int, int | None]:
        """The numbers of the groups that hold the value and, if any does, the unit."""
        pattern = re.compile(self.regex)
        unit = pattern.groupindex.get("unit")
        value = pattern.groupindex.get("value", 2 if unit == 1 else 1)
        if unit is None and self.unit is None and value < pattern.groups:
            unit = value + 1
        return value, unit

    @model_validator(mode="after")
    def _has_a_number_and_a_unit(self) -> Self:
        value, unit = self.groups
        if value > re.compile(self.regex).groups:
            raise ValueError(r"put the number in a group, as in 'took ([\d.]+)'")
        if unit is None and self.unit is None:
            raise ValueError(r"add `unit`, or a group for it, as in 'took ([\d.]+) (?P<unit>\S+)'")
        return self


def _parser(value: object) -> Parser | RegexParser:
    if isinstance(value, dict | RegexParser):
        return RegexParser.model_validate(value)
    word = str(spelling.as_keyword(value)).replace("_", "-")
    if word not in set(Parser):
        raise ValueError(f"write {', '.join(Parser)} or {{regex: EXPRESSION, unit: ms}}")
    return Parser(word)


class CommandBackend(Section):
    """A program of your own that runs the model and prints its time."""

    command: Arguments
    """The arguments. Placeholders such as {model}, {batch}, {inputs} and {outputs} are filled."""
    parser: Annotated[Parser | RegexParser, BeforeValidator(_parser)] = Parser.JSON
    """With json, the last line of stdout looks like {"latency_ms": 1.25}."""
    device: Name | None = None
    """What the command runs on, such as AMD MI300X, for reports to name."""

    def uses(self, placeholder: str) -> bool:
        return placeholder in placeholders_in(self.command)

    @property
    def needs_inputs(self) -> bool:
        """Whether the command is given the model's inputs, or their shapes."""
        names = placeholders_in(self.command)
        return any(name in ("inputs", "shapes") or name.startswith(SHAPE_OF) for name in names)

    @model_validator(mode="after")
    def _has_inputs_for_its_outputs(self) -> Self:
        if self.uses("outputs") and not self.uses("inputs"):
            raise ValueError('add "{inputs}": outputs can be checked only for those inputs')
        return self


Backend = BuiltinBackend | CommandBackend


def parse_backend(value: object) -> Backend:
    # Pydantic would report a mistake in a union once for each of its members.
    if isinstance(value, dict | CommandBackend):
        return CommandBackend.model_validate(value)
    word = str(spelling.as_keyword(value))
    if word not in set(BuiltinBackend):
        raise ValueError(f"write {', '.join(BuiltinBackend)} or {{command: [PROGRAM, ARGUMENT]}}")
    return BuiltinBackend(word)
