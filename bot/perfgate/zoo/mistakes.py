"""Words pydantic's validation errors for the person who wrote the zoo, and finds their lines."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from perfgate.errors import UsageError
from perfgate.zoo.backends import spec_type
from perfgate.zoo.backends.spec import BackendSpec
from perfgate.zoo.document import LinedDict, LinedList, Mistake
from perfgate.zoo.fields import Section
from perfgate.zoo.spelling import suggest

_SectionT = TypeVar("_SectionT", bound=Section)
_FIX_FOR_KIND = {
    "bool_parsing": "write true or false",
    "bool_type": "write true or false",
    "dict_type": "write a mapping of KEY: VALUE",
    "model_type": "write a mapping of KEY: VALUE",
    "tuple_type": "write a list: [A, B]",
    "int_parsing": "write a whole number",
    "int_parsing_size": "write a smaller number",
    "int_type": "write a whole number",
    "float_parsing": "write a plain number",
    "float_type": "write a plain number",
    "finite_number": "write a finite number",
    "string_type": "write text, in quotes if it starts with a bracket or a brace",
    "string_too_short": "write some text",
    "too_short": "write at least one value",
    "too_long": "write at most {max_length} values",
    "greater_than": "write a number above {gt:g}",
    "greater_than_equal": "write a number of at least {ge:g}",
    "less_than_equal": "write a number of at most {le:g}",
    "literal_error": "write {expected}",
}


def validate(
    section: type[_SectionT], value: object, line: int, mistakes: list[Mistake]
) -> _SectionT | None:
    """`value`, which starts on `line`, as that section. Otherwise it adds to `mistakes`."""
    try:
        return section.model_validate(value)
    except ValidationError as error:
        mistakes += (
            Mistake(_find_line(value, each["loc"], line), _describe(each, section, value))
            for each in error.errors(include_url=False)
            # Pydantic drops a bad item from a list, and then finds the list too short as well.
            if not (each["type"] == "too_short" and each["input"])
        )
        return None


def refusal(origin: str | Path, mistakes: Iterable[Mistake]) -> UsageError:
    """A mistake in the defaults or in an anchor is listed once, however many models use it."""
    distinct = sorted({(each.line, each.message) for each in mistakes})
    return UsageError("\n".join(f"{origin}:{line}: {message}" for line, message in distinct))


def _find_line(value: object, location: Sequence[str | int], line: int) -> int:
    for step in location:
        match value, step:
            case LinedDict() as mapping, str(key) if key in mapping.places:
                value, line = mapping[key], mapping.places[key].line
            case LinedList() as items, int(index) if index < len(items):
                value, line = items[index], items.lines[index]
    return line


def _describe(details: ErrorDetails, section: type[Section], value: object) -> str:
    location = details["loc"]
    keys = [step for step in location if isinstance(step, str) and step != "[key]"]
    # The line tells where it is, and without this prefix the models' copies of it are equal.
    path = keys[1:] if len(keys) > 1 and keys[0] == "defaults" else keys
    if details["type"] == "extra_forbidden":
        known = _section_at(location[:-1], section, value).model_fields
        return f"unknown key {_shown(path[-1])}; {suggest(path[-1], known)}"
    if details["type"] == "missing":
        if isinstance(location[-1], int):
            return f"{_dotted(path)}: a value is missing; write [LOW, HIGH]"
        return f"{path[-1]!r} is missing; add it"
    prefix = f"{_dotted(path)}: " if path else ""
    if isinstance(details["input"], str):
        prefix += f"cannot use {_shown(details['input'])}; "
    return prefix + _fix(details)


def _section_at(
    location: Sequence[str | int], section: type[Section], value: object
) -> type[Section]:
    """The type of the mapping that `location` leads to, from `value`, which is a `section`."""
    for key in location:
        value = value.get(key) if isinstance(value, dict) else None
        if field := section.model_fields.get(str(key)):
            section = next(_sections_in(field.annotation), section)
        if section is BackendSpec:
            section = spec_type(value)
    return section


def _sections_in(annotation: object) -> Iterator[type[Section]]:
    if isinstance(annotation, type(Section)) and issubclass(annotation, Section):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections_in(argument)


def _fix(details: ErrorDetails) -> str:
    context = details.get("ctx", {})
    if details["type"] == "value_error":
        return str(context["error"])
    if details["type"] == "enum":
        return suggest(str(details["input"]), re.findall(r"'(.*?)'", context["expected"]))
    fix = _FIX_FOR_KIND.get(details["type"])
    return fix.format_map(context) if fix else details["msg"]


def _dotted(path: Sequence[str]) -> str:
    return ".".join(key if key.isidentifier() else _shown(key) for key in path)


def _shown(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:77] + "...")
