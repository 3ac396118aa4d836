"""Users' text in GitHub's markdown, where it must stay text.

A backslash stops emphasis, but not mentions, issue links, emoji codes or maths. Only code stops
them all, so everything doubtful goes into a code span or a fence.
"""

import itertools
import re
from collections.abc import Callable

from perfgate.logs import printable

# `code` or `text` for markdown, and `str` for plain text.
Quote = Callable[[str], str]

_MAX_SPAN = 300
_MAX_SENTENCE = 2000
# GitHub's parser sees no code span in over 80 backticks, and counts a fence's only up to 255.
_TOO_MANY_BACKTICKS = re.compile(r"(`{32})`+")
_PLAIN_WORD = re.compile(r"\(?[+-]?[^\W_](?:[^\W_]|[,.%'/+-])*[),.:;]*")
_LINKED_WORD = re.compile(r"www\.|gh-\d", re.IGNORECASE)


def code(name: str) -> str:
    """An inline code span, on one line."""
    content = shorten(_enclosable(name.replace("\n", " ")), _MAX_SPAN) or " "
    ticks = "`" * (_longest_backticks(content) + 1)
    # Markdown strips one space from each end, which keeps a backtick or a space there intact.
    pad = " " if content.strip() and content != content.strip("` ") else ""
    return f"{ticks}{pad}{content}{pad}{ticks}"


def cell(markdown: str) -> str:
    """Inline markdown made fit for a table, where a pipe splits cells even inside code."""
    return markdown.replace("|", "\\|")


def text(sentence: str) -> str:
    """A sentence that may quote users' text: plain words stay, all others become code."""
    words = shorten(printable(sentence), _MAX_SENTENCE).split()
    runs = itertools.groupby(enumerate(words), key=lambda item: _is_plain(*item))
    joined = ((plain, " ".join(word for _, word in run)) for plain, run in runs)
    return " ".join(phrase if plain else code(phrase) for plain, phrase in joined)


def fence(lines: str, language: str = "text") -> str:
    """A code block that nothing inside it can close."""
    content = _enclosable(lines)
    ticks = "`" * max(3, _longest_backticks(content) + 1)
    return f"{ticks}{language}\n{content}\n{ticks}"


def shorten(line: str, limit: int) -> str:
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def _is_plain(position: int, word: str) -> bool:
    starts_a_list = position == 0 and re.fullmatch(r"\d+[.)]", word)
    return bool(_PLAIN_WORD.fullmatch(word)) and not (_LINKED_WORD.search(word) or starts_a_list)


def _enclosable(content: str) -> str:
    return _TOO_MANY_BACKTICKS.sub(r"\1…", printable(content))


def _longest_backticks(content: str) -> int:
    return max(map(len, re.findall(r"`+", content)), default=0)
