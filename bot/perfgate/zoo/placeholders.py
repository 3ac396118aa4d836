"""The names in braces that a zoo's commands have filled in, and those that only look like one."""

import difflib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from perfgate.zoo.spelling import suggest

FOR_SOURCE = ("model", "batch", "precision", "python")
FOR_BACKEND = (*FOR_SOURCE, "inputs", "outputs", "threads", "options", "shapes")
FOR_DATASET = ("dataset", "python")
FOR_METRIC = (*FOR_SOURCE, "folder")
# An argument of `setup`, which stands for the runtime that the side's dependency files pin.
PINNED = "{pinned}"
# Followed by an input's name, which only the model knows.
SHAPE_OF = "shapes."

# ${NAME} is a shell's own.
_PLACEHOLDER = re.compile(r"(?<!\$)\{([^{}]+)\}")
_BRACED_NAME = re.compile(r"(\$?(?<!\{)\{+ *([A-Za-z_][\w.-]*) *\}+)")
_VARIABLE = re.compile(r"(?<![\w-])(?:(\w+) *=(?! *\$?\{)|for (\w+) )")
# In braces, these are whole programs of awk and jq.
_PROGRAMS = ("print", "latency_ms")
_LIKENESS = 0.65  # of batch_size to batch


def placeholders_in(arguments: Iterable[str]) -> set[str]:
    return {name for argument in arguments for name in _PLACEHOLDER.findall(argument)}


def fill_placeholders(arguments: Iterable[str], values: Mapping[str, object]) -> list[str]:
    """Other braces are left alone, so that an argument can hold JSON or a program."""
    return [
        _PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), argument)
        for argument in arguments
    ]


def misspelt_placeholders(arguments: Iterable[str], known: Collection[str]) -> Iterator[str]:
    """Yield a message for each name in braces that would reach the program as it is typed."""
    for argument in arguments:
        for typed, name in _meant_to_be_filled(argument, known):
            is_known = name in known or (name.startswith(SHAPE_OF) and "shapes" in known)
            if not (is_known and typed.startswith(f"{{{name}}}")):
                fix = suggest(f"{{{name}}}", (f"{{{each}}}" for each in known))
                yield f"{typed} would be passed as typed (if it should, put it in a script); {fix}"


def _meant_to_be_filled(argument: str, known: Collection[str]) -> Iterator[tuple[str, str]]:
    """An argument with spaces may be a program, whose variables are also written in braces."""
    is_program = " " in _BRACED_NAME.sub("", argument)
    variables = {"".join(names) for names in _VARIABLE.findall(argument)}
    usual = {each.lower() for each in (*known, *FOR_BACKEND)}
    for typed, name in dict.fromkeys(_BRACED_NAME.findall(argument)):
        if name in variables:
            continue
        if typed.startswith("$"):
            is_meant = name in known
        elif is_program:
            is_meant = bool(difflib.get_close_matches(name.lower(), usual, 1, _LIKENESS))
        else:
            is_meant = name not in _PROGRAMS
        if is_meant:
            yield typed, name
