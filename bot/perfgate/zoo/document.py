"""Reads YAML into plain values that remember their places, within the zoo's limits."""

import itertools
import re
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from perfgate.zoo.limits import MAX_EXPANDED_VALUES
from perfgate.zoo.spelling import Unquoted
from perfgate.zoo.syntax import UnreadableError, check_nesting, compose

_NULLS = {"", "~", "null", "Null", "NULL"}
_MERGE_KEY = "<<"
_COLON = re.compile(r"\s*:")


@dataclass(frozen=True, order=True)
class Mistake:
    """One mistake in a file, with its fix."""

    line: int
    message: str


class LikelyMistake(Mistake):
    """A mistake that leaves the zoo usable, though hardly as its author meant it."""


class Position(NamedTuple):
    line: int
    column: int


class LinedDict(dict[str, object]):
    """A mapping that knows where each key is written."""

    def __init__(self) -> None:
        super().__init__()
        self.places: dict[str, Position] = {}

    def where(self, keep: Callable[[str, object], bool]) -> "LinedDict":
        """Return a copy with only the keys for which `keep(key, value)` holds."""
        kept = LinedDict()
        kept.update({key: value for key, value in self.items() if keep(key, value)})
        kept.places = {key: self.places[key] for key in kept}
        return kept

    def over(self, fallback: "LinedDict") -> "LinedDict":
        """Return a copy that also has the keys which only `fallback` has."""
        merged = LinedDict()
        merged.update(fallback | self)
        merged.places = fallback.places | self.places
        return merged


class LinedList(list[object]):
    """A sequence that knows the line of each item."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[int] = []


def read_document(data: bytes, limits: Container[str] = ()) -> tuple[object, list[Mistake]]:
    """Return a file's value, with text for scalars, and the mistakes that did not stop reading.

    Under the keys in `limits`, a value that was left blank is a mistake.
    """
    text, roots = compose(data)
    reader = _Reader(text, limits)
    documents = [(root, value) for root in roots if (value := reader.read(root, 0)) is not None]
    if len(documents) > 1:
        raise UnreadableError(
            _line(documents[1][0]), "the file must be one document; remove the ---"
        )
    return (documents[0][1] if documents else None), reader.mistakes


def count_values(value: object) -> int:
    """Count a value, and each key and value inside it."""
    if isinstance(value, dict):
        return 1 + len(value) + sum(map(count_values, value.values()))
    return 1 + sum(map(count_values, value)) if isinstance(value, list) else 1


def check_expansion(values: int, line: int) -> None:
    if values > MAX_EXPANDED_VALUES:
        cause = f"aliases and defaults expand to over the limit of {MAX_EXPANDED_VALUES:,} values"
        raise UnreadableError(line, f"{cause}; split the zoo")


class _Reader:
    """Turns nodes into values. An alias counts in full at each use."""

    def __init__(self, text: str, limits: Container[str]) -> None:
        self.mistakes: list[Mistake] = []
        self._text, self._limits = text, limits
        self._expanded = 0
        self._read_before: dict[tuple[Node, int], tuple[object, int]] = {}

    def read(self, node: Node, depth: int) -> object:
        check_nesting(depth, _line(node))
        before = self._expanded
        if (node, depth) not in self._read_before:
            value = self._read_anew(node, depth)
            self._read_before[node, depth] = value, self._expanded - before + 1
        value, size = self._read_before[node, depth]
        self._expanded = before + size
        check_expansion(self._expanded, _line(node))
        return value

    def _read_anew(self, node: Node, depth: int) -> object:
        if isinstance(node, MappingNode):
            return self._read_mapping(node, depth + 1)
        if isinstance(node, SequenceNode):
            self.mistakes += _split_numbers(node)
            items = LinedList()
            items.extend(self.read(each, depth + 1) for each in node.value)
            items.lines.extend(map(_line, node.value))
            return items
        return self._read_scalar(node)

    def _read_scalar(self, node: Node) -> str | None:
        try:  # JSON writes a character past U+FFFF as two escapes
            text = str(node.value).encode("utf-16-le", "surrogatepass").decode("utf-16-le")
        except UnicodeError:
            fix = "correct the escapes that start with \\u"
            raise UnreadableError(_line(node), f"this is half a character; {fix}") from None
        if str(node.tag).startswith("!"):
            message = f"the tag {node.tag} would do nothing; remove it, or quote the text"
            self.mistakes.append(LikelyMistake(_line(node), message))
        if not _is_plain(node) or self._text.startswith("!!str", node.start_mark.index):
            return text
        return None if text in _NULLS else Unquoted(text)

    def _read_mapping(self, node: MappingNode, depth: int) -> LinedDict:
        mapping, inherited = LinedDict(), LinedDict()
        for key_node, value_node in node.value:
            key, value = self.read(key_node, depth), self.read(value_node, depth)
            line = _line(key_node)
            if not isinstance(key, str):
                self.mistakes.append(Mistake(line, "a key must be text; quote it"))
            elif isinstance(key, Unquoted) and key == _MERGE_KEY:
                inherited = inherited.over(self._merged(value, line))
            elif key in mapping:
                message = f"{key!r} is already set on line {mapping.places[key].line}; keep one"
                self.mistakes.append(Mistake(line, message))
            else:
                mapping[str(key)] = value
                mapping.places[str(key)] = Position(line, key_node.start_mark.column)
                if value is None and not _COLON.match(self._text, key_node.end_mark.index):
                    fix = "write KEY: VALUE, a list in brackets, and a number without commas"
                    self.mistakes.append(
                        LikelyMistake(line, f"{key!r} stands alone in braces; {fix}")
                    )
                if key in self._limits:
                    self.mistakes += self._blanks(value_node)
        return mapping.over(inherited)

    def _blanks(self, node: Node) -> Iterator[LikelyMistake]:
        for item in node.value if isinstance(node, SequenceNode) else ():
            yield from self._blanks(item)
        for key, value in node.value if isinstance(node, MappingNode) else ():
            if (
                _is_plain(value)
                and not value.value
                and _COLON.match(self._text, key.end_mark.index)
            ):
                fix = "give it one, remove the key, or write null to lift a default"
                yield LikelyMistake(_line(key), f"{key.value!r} has no value; {fix}")
            yield from self._blanks(value)

    def _merged(self, value: object, line: int) -> LinedDict:
        merged = LinedDict()
        for part in value if isinstance(value, list) else [value]:
            if isinstance(part, LinedDict):
                merged = merged.over(part)
            else:
                self.mistakes.append(Mistake(line, "only mappings merge; write <<: *ANCHOR"))
        return merged


def _split_numbers(items: SequenceNode) -> Iterator[LikelyMistake]:
    """Find the commas that may belong to a value, as in [8, 1,024] and [taskset, -c, 0,1].

    Where no comma has a space after it, as in [1,128], only a leading zero raises the doubt.
    """
    pairs = list(itertools.pairwise(items.value))
    tight = [(a, b) for a, b in pairs if b.start_mark.index == a.end_mark.index + 1]
    is_mixed = len(tight) < len(pairs)
    are_counts = all(str(item.value).isdecimal() for item in items.value)
    for left, right in tight:
        both = f"{left.value},{right.value}" if _is_plain(left) and _is_plain(right) else ""
        if re.search(r"\d,0\d", both) or (
            is_mixed and re.search(r"\d,\d{3}$" if are_counts else r"\d,\d", both)
        ):
            fix = "put a space after the comma, or else write one number without it, or quote it"
            yield LikelyMistake(_line(left), f"{both!r} can be read as one value or as two; {fix}")


def _is_plain(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1
