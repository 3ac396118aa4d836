"""Reads YAML into plain values that remember their lines, within the zoo's limits."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import yaml  # type: ignore[import-untyped]
from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from perfgate.zoo.encoding import decode
from perfgate.zoo.limits import MAX_EXPANDED_VALUES, MAX_NESTING, MAX_WRITTEN_VALUES, MAX_ZOO_BYTES
from perfgate.zoo.spelling import Unquoted

_NULLS = {"", "~", "null", "Null", "NULL"}
_MERGE_KEY = "<<"
_LIBYAML = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_LINE_BREAK_IN_YAML_1_1 = re.compile("[\x85\u2028\u2029]")

_Event = Any  # of either parser


@dataclass(frozen=True, order=True)
class Mistake:
    """One mistake in a file, with its fix."""

    line: int
    message: str


class UnreadableError(Exception):
    """A mistake after which the rest of the file cannot be understood."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.mistake = Mistake(line, message)


class LinedDict(dict[str, object]):
    """A mapping that knows the line of each key."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str, int] = {}

    def where(self, keep: Callable[[str, object], bool]) -> "LinedDict":
        """Return a copy with only the keys for which `keep(key, value)` holds."""
        kept = LinedDict()
        kept.update({key: value for key, value in self.items() if keep(key, value)})
        kept.lines = {key: self.lines[key] for key in kept}
        return kept

    def over(self, fallback: "LinedDict") -> "LinedDict":
        """Return a copy that also has the keys which only `fallback` has."""
        merged = LinedDict()
        merged.update(fallback | self)
        merged.lines = fallback.lines | self.lines
        return merged


class LinedList(list[object]):
    """A sequence that knows the line of each item."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[int] = []


def read_document(data: bytes) -> tuple[object, list[Mistake]]:
    """Return a file's value, with text for scalars, and the mistakes that did not stop reading."""
    if len(data) > MAX_ZOO_BYTES:
        limit = f"{MAX_ZOO_BYTES // 1024} KiB"
        raise UnreadableError(1, f"the file is over the limit of {limit}; split the zoo")
    text = _tidy(_decode(data))
    # libyaml parses 50 times as fast as ruamel.yaml, which takes seconds to reach a limit. But it
    # knows only YAML 1.1, and refuses some of 1.2, such as an anchor with a dot in its name.
    if not _LINE_BREAK_IN_YAML_1_1.search(text):
        with suppress(yaml.YAMLError):
            return _Reader(yaml.parse(text, _LIBYAML), yaml.events).read_stream()
    reader = _Reader(YAML(typ="safe", pure=True).parse(text), events)
    try:
        return reader.read_stream()
    except MarkedYAMLError as error:
        raise _explain_syntax(error, text) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise UnreadableError(line, "remove the control character from this line") from None
    except (AssertionError, OverflowError, ValueError):  # what ruamel.yaml lets through
        fix = "from this line on, check any %YAML version, and escapes that start with \\u or \\U"
        raise UnreadableError(reader.line, f"this is not valid YAML; {fix}") from None


def value_depths(value: object, depth: int = 0) -> Iterator[int]:
    """Yield the depth of a value, and of each key and value inside it."""
    yield depth
    if isinstance(value, dict | list):
        for child in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from value_depths(child, depth + 1)


def check_expansion(values: int, line: int) -> None:
    if values > MAX_EXPANDED_VALUES:
        cause = f"aliases and defaults expand to over the limit of {MAX_EXPANDED_VALUES:,} values"
        raise UnreadableError(line, f"{cause}; split the zoo")


def _decode(data: bytes) -> str:
    try:
        return decode(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        cause = f"this is not {error.encoding.upper()}"
        raise UnreadableError(line, f"{cause}; save it as UTF-8") from None


def _tidy(text: str) -> str:
    """Drop the blanks that end lines: nobody sees them, yet YAML refuses a tab among them."""
    return "\n".join(line.rstrip(" \t") for line in re.split(r"\r\n|\r|\n", text))


def _explain_syntax(error: MarkedYAMLError, text: str) -> UnreadableError:
    cause = " ".join(str(error.problem).split())
    mark = error.problem_mark
    up_to_error = text.split("\n")[: mark.line + 1]
    pasted = [number for number, line in enumerate(up_to_error, 1) if "\N{NO-BREAK SPACE}" in line]
    if pasted:
        fix = f"replace the no-break space on line {pasted[-1]} with a plain one"
    elif "'\\t'" in cause:
        fix = "indent with spaces, not tabs"
    elif "'`'" in cause:
        fix = "remove the backticks, or quote the text"
    elif "escape" in cause:
        fix = "put text with backslashes in single quotes"
    elif error.context_mark and error.context_mark.line != mark.line:
        fix = f"check the indentation, quotes and brackets from line {error.context_mark.line + 1}"
    else:
        fix = "check the indentation, and quote text that holds ': ' or starts with a symbol"
    return UnreadableError(mark.line + 1, f"this is not valid YAML ({cause}); {fix}")


def _line(event: _Event) -> int:
    return int(event.start_mark.line) + 1


class _Reader:
    """Builds values from parser events, so that a limit stops the parser as soon as it is hit.

    `kinds` is the module with the classes of the events, which both parsers name alike.
    """

    def __init__(self, stream: Iterator[_Event], kinds: ModuleType) -> None:
        self.line = 1
        self._stream = stream
        self._kinds = kinds
        self._mistakes: list[Mistake] = []
        self._anchors: dict[str, object] = {}
        self._written = 0
        self._expanded = 0

    def read_stream(self) -> tuple[object, list[Mistake]]:
        document = None
        for event in self._stream:
            is_value = isinstance(event, self._kinds.NodeEvent)
            if is_value and (value := self._read(event, 0)) is not None:
                if document is not None:
                    raise UnreadableError(_line(event), "a zoo is one document; remove the ---")
                document = value
        return document, self._mistakes

    def _read(self, event: _Event, depth: int) -> object:
        self.line = _line(event)
        self._written += 1
        if self._written > MAX_WRITTEN_VALUES:
            cause = f"the file is over the limit of {MAX_WRITTEN_VALUES:,} keys and values"
            raise UnreadableError(_line(event), f"{cause}; split the zoo")
        if isinstance(event, self._kinds.AliasEvent):
            return self._read_alias(event, depth)
        self._count(event, depth)
        value: object
        if isinstance(event, self._kinds.ScalarEvent):
            value = _scalar(event)
        elif isinstance(event, self._kinds.SequenceStartEvent):
            value = self._read_sequence(depth + 1)
        else:
            value = self._read_mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _read_alias(self, event: _Event, depth: int) -> object:
        if event.anchor not in self._anchors:
            fix = "define it in full before this line, or quote text that starts with *"
            raise UnreadableError(_line(event), f"there is no anchor {event.anchor!r}; {fix}")
        for inner_depth in value_depths(self._anchors[event.anchor], depth):
            self._count(event, inner_depth)
        return self._anchors[event.anchor]

    def _count(self, event: _Event, depth: int) -> None:
        self._expanded += 1
        check_expansion(self._expanded, _line(event))
        if depth > MAX_NESTING:
            message = f"nesting is over the limit of {MAX_NESTING} levels; flatten it"
            raise UnreadableError(_line(event), message)

    def _children(self) -> Iterator[_Event]:
        while isinstance(event := next(self._stream), self._kinds.NodeEvent):
            yield event

    def _read_sequence(self, depth: int) -> LinedList:
        items = LinedList()
        for event in self._children():
            items.append(self._read(event, depth))
            items.lines.append(_line(event))
        return items

    def _read_mapping(self, depth: int) -> LinedDict:
        mapping, inherited = LinedDict(), LinedDict()
        children = self._children()
        for event in children:
            key, line = self._read(event, depth), _line(event)
            value = self._read(next(children), depth)
            if not isinstance(key, str):
                self._mistakes.append(Mistake(line, "a key must be text; quote it"))
            elif isinstance(key, Unquoted) and key == _MERGE_KEY:
                inherited = inherited.over(self._merged(value, line))
            elif key in mapping:
                message = f"{key!r} is already set on line {mapping.lines[key]}; keep one"
                self._mistakes.append(Mistake(line, message))
            else:
                mapping[str(key)], mapping.lines[str(key)] = value, line
        return mapping.over(inherited)

    def _merged(self, value: object, line: int) -> LinedDict:
        merged = LinedDict()
        for part in value if isinstance(value, list) else [value]:
            if isinstance(part, LinedDict):
                merged = merged.over(part)
            else:
                self._mistakes.append(Mistake(line, "only mappings merge; write <<: *ANCHOR"))
        return merged


def _scalar(event: _Event) -> str | None:
    # JSON writes a character past U+FFFF as two escapes. One alone raises a ValueError.
    text = str(event.value).encode("utf-16-le", "surrogatepass").decode("utf-16-le")
    if event.style or event.tag == "tag:yaml.org,2002:str":
        return text
    return None if text in _NULLS else Unquoted(text)
