"""Has ruamel.yaml compose a zoo's nodes, stops it at the limits, and words its errors."""

import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer, ComposerError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import Node
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scanner import Scanner

from perfgate.text import decode
from perfgate.zoo.limits import MAX_NESTING, MAX_WRITTEN_VALUES, MAX_ZOO_BYTES


class UnreadableError(Exception):
    """A mistake after which the rest of the file cannot be understood."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def compose(data: bytes) -> tuple[str, list[Node]]:
    """Return the file's text, which the nodes' marks point into, and each document's root."""
    if len(data) > MAX_ZOO_BYTES:
        limit = f"{MAX_ZOO_BYTES // 1024} KiB"
        raise UnreadableError(1, f"the file is over the limit of {limit}; split the zoo")
    try:
        # Nobody sees the blanks that end a line, yet YAML refuses a tab among them.
        text = "\n".join(line.rstrip(" \t") for line in re.split(r"\r\n|\r|\n", decode(data)))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UnreadableError(line, "this is not UTF-8; save it as UTF-8") from None
    # libyaml refuses parts of YAML 1.2 that zoos use: the anchor &v1.5, a URL's query in braces.
    yaml = YAML(typ="base", pure=True)
    yaml.Scanner, yaml.Composer = _Scanner, _Composer
    composer = yaml.composer
    try:
        return text, list(yaml.compose_all(text))
    except MarkedYAMLError as error:
        raise _explain_syntax(error, text) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise UnreadableError(line, "remove the control character from this line") from None
    except (AssertionError, OverflowError, ValueError):  # what ruamel.yaml lets through
        fix = "from this line on, check any %YAML version, and escapes that start with \\u or \\U"
        raise UnreadableError(composer.line, f"this is not valid YAML; {fix}") from None


def check_nesting(depth: int, line: int) -> None:
    if depth > MAX_NESTING:
        message = f"nesting is over the limit of {MAX_NESTING} levels; flatten it"
        raise UnreadableError(line, message)


class _Scanner(Scanner):
    """YAML allows a tab after a colon and before a comment, where ruamel.yaml refuses it."""

    def scan_to_next_token(self) -> None:
        super().scan_to_next_token()
        while self.reader.peek() == "\t" and not self.allow_simple_key:
            self.reader.forward()
            super().scan_to_next_token()


class _Composer(Composer):
    """Counts nodes as they are parsed, so that a limit stops the parser as soon as it is hit."""

    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self.warn_double_anchors = False
        self.line, self._written, self._nesting = 1, 0, 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.line = self.parser.peek_event().start_mark.line + 1
        self._written += 1
        if self._written > MAX_WRITTEN_VALUES:
            cause = f"the file is over the limit of {MAX_WRITTEN_VALUES:,} keys and values"
            raise UnreadableError(self.line, f"{cause}; split the zoo")
        check_nesting(self._nesting, self.line)
        self._nesting += 1
        node = super().compose_node(parent, index)
        self._nesting -= 1
        return node


def _explain_syntax(error: MarkedYAMLError, text: str) -> UnreadableError:
    cause = " ".join(str(error.problem).split())
    mark = error.problem_mark
    up_to_error = text.split("\n")[: mark.line + 1]
    pasted = [number for number, line in enumerate(up_to_error, 1) if "\N{NO-BREAK SPACE}" in line]
    if isinstance(error, ComposerError):
        fix = "define the anchor before this line, or quote text that starts with *"
    elif pasted:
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
