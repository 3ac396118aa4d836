"""The names in braces that a zoo's commands have filled in, and those that only look like one."""

import difflib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from perfgate.zoo.spelling import suggest

FOR_SOURCE = ("model", "batch", "precision", "python")
FOR_BACKEND = (*FOR_SOURCE, "inputs", "outputs", "threads", "options", "shapes")
# An argument of `setup`, which stands for the runtime that the side's dependency files pin.
PINNED = "{pinned}"
# Followed by an input's name, which only the model knows.
SHAPE_OF = "shapes."

# ${NAME} is a shell's own.
_PLACEHOLDER = re.compile(r"(?<!\$)\{([^{}]+)\}")
_BRACED_NAME = re.compile(r"(?P<shell>\$?)\{+ *(?P<name>[A-Za-z_][\w.-]*) *\}+")
# Whole programs of awk and jq.
_PROGRAMS = ("{print}", "{latency_ms}")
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
        for found in _BRACED_NAME.finditer(argument):
            name = found["name"]
            is_known = name in known or (name.startswith(SHAPE_OF) and "shapes" in known)
            is_filled = is_known and found[0].startswith(f"{{{name}}}")
            if not is_filled and _is_meant_to_be_filled(found, known):
                fix = suggest(f"{{{name}}}", (f"{{{each}}}" for each in known))
                cause = f"{found[0]} would be passed as typed (if it should, put it in a script)"
                yield f"{cause}; {fix}"


def _is_meant_to_be_filled(found: re.Match[str], known: Collection[str]) -> bool:
    """An argument with spaces may be a program, whose variables are also written in braces."""
    argument, name = found.string, found["name"]
    is_program = " " in argument.replace(found[0], "")
    is_assigned = re.search(
        rf"(?<![\w-])({re.escape(name)} *=(?! *\{{)|for {re.escape(name)} )", argument
    )
    if found["shell"]:
        return name in known and not is_assigned
    if not is_program:
        return argument.replace(" ", "") not in _PROGRAMS
    names = {each.lower() for each in (*known, *FOR_BACKEND)}
    return not is_assigned and bool(difflib.get_close_matches(name.lower(), names, 1, _LIKENESS))
