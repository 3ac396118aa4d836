"""`backend: {command: ...}`. The docstrings of sections are the help that editors show."""

import re
from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from perfgate.units import parse_unit
from perfgate.zoo import spelling
from perfgate.zoo.backends.spec import Options, ProgramSpec, in_folder
from perfgate.zoo.fields import Arguments, Name, Section, Text
from perfgate.zoo.placeholders import FOR_BACKEND, SHAPE_OF, fill_placeholders, placeholders_in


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


class CommandSpec(ProgramSpec):
    """A program of your own that runs the model and prints its time."""

    command: Arguments
    """The arguments. Placeholders such as {model}, {batch}, {inputs} and {outputs} are filled."""
    parser: Annotated[Parser | RegexParser, BeforeValidator(_parser)] = Parser.JSON
    """With json, the last line of stdout looks like {"latency_ms": 1.25}."""
    accuracy_command: Arguments | None = None
    """Reads {inputs} and writes {outputs}, for a command that can only be timed."""
    version_command: Arguments | None = None
    """Prints the runtime's name and version as its first line."""

    needs_source = stays_loaded = False

    @property
    def name(self) -> str:
        return "command"

    def elsewhere(self, folder: str, values: Mapping[str, object]) -> "CommandSpec":
        commands = {"command": self.command, "accuracy_command": self.accuracy_command}
        moved = {
            k: in_folder(folder, fill_placeholders(v, values)) for k, v in commands.items() if v
        }
        return self.model_copy(update={**moved, "version_command": None})

    @property
    def outputs_program(self) -> tuple[str, ...]:
        return self.accuracy_command or self.command

    @property
    def version_program(self) -> tuple[str, ...]:
        return self.version_command or ()

    @property
    def runs_any_model(self) -> bool:
        return {"model", "outputs"} <= placeholders_in(self.outputs_program)

    @property
    def needs_inputs(self) -> bool:
        return _has_shapes(placeholders_in((*self.command, *self.outputs_program)))

    @property
    def gives_outputs(self) -> bool:
        return self._uses("outputs")

    @property
    def programs(self) -> tuple[tuple[str, ...], ...]:
        return tuple(filter(None, (self.command, self.accuracy_command, self.version_command)))

    def is_told(self, name: str) -> bool:
        """Sizes and options count only if they reach the command that is timed."""
        used = placeholders_in(self.command)
        if name.startswith("options."):
            return bool(used & {name, "options"})
        if name in ("python", "precision"):
            return name in used or (name == "python" and self._uses(name))
        return name in used or _has_shapes(used)

    def how_to_tell(self, name: str) -> str:
        return f'add "{{{name}}}" to the command, or keep one value of {name}'

    def placeholders(self, options: Options, dims: Mapping[str, object]) -> tuple[str, ...]:
        return (*FOR_BACKEND, *dims, *(f"options.{name}" for name in options))

    def idle_keys(self, options: Options) -> Iterator[tuple[str, str]]:
        yield from super().idle_keys(options)
        fix = "remove it, since a command's only cost is its `peak_memory`"
        for cost in ("compile_time", "p99", "whole_call", "soak_memory", "soak_time"):
            yield f"thresholds.{cost}", fix
        yield "budgets.p99", "use `p50`, since a command prints only one time"

    def _uses(self, placeholder: str) -> bool:
        return placeholder in placeholders_in(sum(self.programs, ()))

    @model_validator(mode="after")
    def _has_inputs_for_its_outputs(self) -> Self:
        used = placeholders_in(self.outputs_program)
        if self.accuracy_command and not {"inputs", "outputs"} <= used:
            raise ValueError('add "{inputs}" and "{outputs}" to accuracy_command')
        if placeholders_in(self.version_program) & {*FOR_BACKEND} - {"python"}:
            raise ValueError("only {python} is filled in version_command; remove the others")
        if self.gives_outputs and "inputs" not in used:
            raise ValueError('add "{inputs}": outputs can be checked only for those inputs')
        return self


def _has_shapes(placeholders: set[str]) -> bool:
    return any(name in ("inputs", "shapes") or name.startswith(SHAPE_OF) for name in placeholders)
