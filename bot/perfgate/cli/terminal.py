"""Prints text so that neither a terminal nor a CI runner takes any of it for a command."""

import os
import re
import sys
from typing import TextIO

from perfgate.masking import Secrets

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]")
# Runners obey `::name::` at the start of a line, and `##[name]` or `##vso[name]` anywhere in it.
_LINE_COMMAND = re.compile(r"^(\s*:)(?=:)", re.MULTILINE)
_INLINE_COMMAND = re.compile(r"##(?=(vso)?\[)")


def as_text(text: str) -> str:
    text = _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    return _INLINE_COMMAND.sub("## ", _LINE_COMMAND.sub(r"\1 ", text))


def show(text: str) -> None:
    """Print a result."""
    _write(sys.stdout, text)


def warn(text: str) -> None:
    """Print progress or an error, which may quote a command or its log."""
    _write(sys.stderr, Secrets(os.environ).mask(text))


def _write(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    printable = as_text(text).rstrip("\n").encode(encoding, "replace").decode(encoding)
    print(printable, file=stream, flush=True)
