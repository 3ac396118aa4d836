"""All that users may rely on, one fact a line. Running this module adds new facts to the snapshot.

It never drops a line: what was released has to keep working. A Python name that the manual does not
show is no promise, and stays out.
"""

import inspect
import json
import typing
from enum import Enum
from pathlib import Path

import typer

import perfgate
import perfgate_engine
from perfgate.cli.app import app
from perfgate.records import AccuracyStatus, SpeedStatus, Verdict
from perfgate.zoo.json_schema import zoo_json_schema
from tests.docs.manual import shows

SNAPSHOT = Path(__file__).parents[1] / "golden" / "surface.txt"


def released():
    return set(SNAPSHOT.read_text("utf-8").splitlines())


def current():
    return {
        *_command("perfgate", typer.main.get_command(app)),
        *_package(perfgate),
        *_package(perfgate_engine),
        *(
            f"report {kind.__name__} {value}"
            for kind in (Verdict, SpeedStatus, AccuracyStatus)
            for value in kind
        ),
        *_zoo_keys(),
    }


def _command(path, command):
    yield f"command {path}"
    hints = typing.get_type_hints(command.callback) if command.callback else {}
    for position, parameter in enumerate(command.params, 1):
        names = [*parameter.opts, *parameter.secondary_opts]
        if parameter.param_type_name == "argument":
            names = [f"argument {position}"]
        for name in names:
            yield f"command {path} {name}: {_usage(parameter)}"
            for choice in _choices(hints.get(parameter.name)):
                yield f"command {path} {name} takes {choice}"
    for name, below in getattr(command, "commands", {}).items():
        yield from _command(f"{path} {name}", below)


def _usage(parameter):
    if getattr(parameter, "is_flag", False):
        return "switch"
    if parameter.multiple and parameter.default:
        # An option that may repeat also takes one value, with the same default.
        return f"value, default {' '.join(map(str, parameter.default))}"
    count = "values" if parameter.multiple or parameter.nargs == -1 else "value"
    if parameter.required:
        return f"{count}, required"
    return count if parameter.default is None else f"{count}, default {parameter.default}"


def _choices(hint):
    if isinstance(hint, type) and issubclass(hint, Enum):
        return [member.value for member in hint]
    return [choice for inner in typing.get_args(hint) for choice in _choices(inner)]


def _package(package):
    for name in filter(shows, package.__all__):
        yield from _object(f"python {package.__name__}.{name}", getattr(package, name))


def _object(path, value):
    yield path
    if inspect.isroutine(value):
        for position, parameter in enumerate(inspect.signature(value).parameters.values(), 1):
            untyped = parameter.replace(annotation=parameter.empty)
            place = "keyword" if parameter.kind >= parameter.KEYWORD_ONLY else position
            if parameter.name != "self":
                yield f"{path} parameter {place}: {untyped}"
    elif inspect.isclass(value):
        bases = (base.__name__ for base in value.__bases__)
        yield from (f"{path} is a {base}" for base in bases if shows(base) or shows(f".{base}"))
        for name in {*vars(value), *inspect.get_annotations(value)}:
            if shows(f".{name}"):
                yield from _object(f"{path}.{name}", getattr(value, name, None))


def _zoo_keys():
    """By their place in the YAML. The names of the schema's types are no promise."""
    schema = json.loads(zoo_json_schema())

    def walk(path, node):
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        yield from (f"{path} takes {word}" for word in node.get("enum", ()))
        for key, below in node.get("properties", {}).items():
            yield f"{path} {key}"
            yield from walk(f"{path} {key}", below)
        if isinstance(named := node.get("additionalProperties"), dict):
            yield from walk(f"{path} NAME", named)
        for other in filter(
            None, [node.get("items"), *node.get("anyOf", ()), *node.get("oneOf", ())]
        ):
            yield from walk(path, other)

    # `defaults` takes a model's keys, so only those of `models` are listed in full.
    facts = walk("zoo", schema)
    return (fact for fact in facts if not (fact.startswith("zoo defaults") and fact.count(" ") > 2))


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{fact}\n" for fact in sorted(released() | current())), "utf-8")
