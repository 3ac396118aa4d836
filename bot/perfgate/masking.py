"""Finds the secrets among environment variables, and takes them out of text and of records."""

import base64
import dataclasses
import re
from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Any, TypeVar
from urllib.parse import quote, unquote

MASK = "***"

# A word of the name, or the end of one, as in PGPASSWORD. MAX_TOKENS is a count, PWD a folder.
_SECRET_NAME = re.compile(
    r"(token|secrets?|pass(word|wd|phrase)s?|credentials?|(api|access|private|secret)key"
    r"|(?<![a-z])(pat|keys?|pass|pw|creds?|auth|authorization|cookie|dsn|jwt|sas|webhook"
    r"|sig|signature)|_pwd|connection_?string)(?![a-z])",
    re.IGNORECASE,
)
_NAME_OF_A_PATH = re.compile(r"_(path|file|dir|sock)$", re.IGNORECASE)
_SWITCH = re.compile(r".{0,3}|true|false|none|null", re.IGNORECASE)

_URL_LOGIN = re.compile(r"(?<=://)(?P<secret>[^\s/?#'\"]+)(?=@)")
# The same where a cut took the @ away, or the password has a slash. Digits alone are a port.
_URL_PASSWORD = re.compile(r"://[^\s/:@\['\"]{1,200}:(?!\d+\b)(?P<secret>[^\s@'\"]+)")
_URL_QUERY = re.compile(r"://[^\s?'\"]{1,2000}\?(?P<secret>[^\s'\"]*=[^\s'\"]*)")
_HEADER = re.compile(r"(?i:authorization['\"]?: ['\"]?(?:\w+ )?|bearer )(?P<secret>[^\s'\"]{8,})")
# What `env` and `set -x` print of a secret that a script fetched by itself.
_SETTING = re.compile(r"(?<![\w-])([A-Z][A-Z0-9_]*=|--[a-z][\w-]*[= ]|(?<=[?&])[\w-]+=)")
_VALUE = re.compile(r"'[^'\n]+'|\"[^\"\n]+\"|[^\s`'\"-][^\s`'\"]{0,4000}")

# A log may cut, wrap or escape a value, so any piece of this length goes too.
_PIECE = 8
# Runs are joined, filed and judged by these fields. They hold what the repository says, not logs.
_IDENTITY = frozenset(
    {"id", "model", "precision", "commit", "runner", "target", "backend", "device", "libraries"}
    | {"zoo", "suite", "patterns", "rules", "inputs", "fingerprint", "model_sha256"}
    | {"name", "side", "driver"}
)

_T = TypeVar("_T")
_Span = tuple[int, int]


def is_secret(name: str, value: str) -> bool:
    """Tell whether a variable is named like a secret, and holds more than a switch or a path."""
    is_plain = _NAME_OF_A_PATH.search(name) or _SWITCH.fullmatch(value.strip())
    return bool(_SECRET_NAME.search(name)) and not is_plain


class Secrets:
    """The secret values of some environments."""

    def __init__(self, *environs: Mapping[str, str]) -> None:
        values = {each for environ in environs for each in _secret_values(environ)}
        spellings = {each for value in values for each in _spellings(value)}
        self._pieces = {piece for each in spellings for piece in _pieces(each)}
        # As part of a word or a number, a short one is there by chance.
        self._short = [
            re.compile(rf"(?<![^\W_]){re.escape(each)}(?![^\W_])")
            for each in spellings
            if len(each) < _PIECE
        ]

    def mask(self, text: str) -> str:
        """The text without these secrets, and without what looks like any other."""
        spans = [match.span() for pattern in self._short for match in pattern.finditer(text)]
        pieces = enumerate(_pieces(text)) if self._pieces else ()
        spans += [(start, start + _PIECE) for start, piece in pieces if piece in self._pieces]
        parts, shown_from = [], -1
        for start, end in sorted([*spans, *_credentials(text)]):
            if start > shown_from:
                parts += [text[max(shown_from, 0) : start], MASK]
            shown_from = max(shown_from, end)
        return "".join(parts) + text[max(shown_from, 0) :]

    def mask_record(self, record: _T) -> _T:
        """The record with all text inside it masked, but for the fields that identify it."""
        masked: _T = self._masked(record)
        return masked

    def _masked(self, value: Any) -> Any:
        if isinstance(value, str) and not isinstance(value, Enum):
            return self.mask(value)
        if isinstance(value, tuple):
            return tuple(map(self._masked, value))
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            names = (field.name for field in dataclasses.fields(value))
            old = {name: getattr(value, name) for name in names if name not in _IDENTITY}
            new = {name: self._masked(each) for name, each in old.items()}
            return value if new == old else dataclasses.replace(value, **new)
        return value


def _secret_values(environ: Mapping[str, str]) -> Iterator[str]:
    for name, value in environ.items():
        if is_secret(name, value):
            yield value.strip()
        for login in _URL_LOGIN.findall(value):
            if not _SWITCH.fullmatch(password := login.rpartition(":")[2]):
                yield unquote(password)


def _spellings(secret: str) -> list[str]:
    """The secret line by line, and as a URL or a header would carry it."""
    data = secret.encode(errors="replace")
    lines = [line for line in secret.splitlines() if not _SWITCH.fullmatch(line)]
    return [*lines, quote(data, safe=""), base64.b64encode(data).decode()]


def _pieces(text: str) -> Iterator[str]:
    return (text[start : start + _PIECE] for start in range(len(text) - _PIECE + 1))


def _credentials(text: str) -> Iterator[_Span]:
    for pattern in (_URL_LOGIN, _URL_PASSWORD, _URL_QUERY, _HEADER):
        yield from (match.span("secret") for match in pattern.finditer(text))
    for setting in _SETTING.finditer(text):
        name = setting[0][:-1].replace("-", "_")
        value = _VALUE.match(text, setting.end()) if _SECRET_NAME.search(name) else None
        if value and is_secret(name, value[0]):
            yield value.span()
