"""Records kept on invisible lines of comments or of an issue, where the next job finds them."""

import base64
import hashlib
import logging
import re
import zlib
from typing import TypeVar

from pydantic import TypeAdapter

from perfgate.records import NewerFormatError

T = TypeVar("T")

# Far more than the lines of one record unpack to, unless they were made to exhaust memory.
MAX_UNPACKED_BYTES = 64_000_000
_LINE = re.compile(r"<!-- perfgate:state:1 ([A-Za-z0-9+/=]+) -->")
_NEWER_LINE = re.compile(r"<!-- perfgate:state:([2-9]|[1-9][0-9]+) ")

log = logging.getLogger(__name__)


def hide(record: object) -> str:
    return _line(_pack(record))


def hide_in_parts(record: object, first_bytes: int, further_bytes: int) -> list[str]:
    """As many lines as it takes, each of about so many bytes at most."""
    data = _pack(record)
    first, further = first_bytes * 3 // 4, further_bytes * 3 // 4
    rest = (data[start : start + further] for start in range(first, len(data), further))
    return [_line(part) for part in (data[:first], *rest)]


def reveal(kind: type[T], *bodies: str) -> T | None:
    """The record on the bodies' last lines. No other line is read: those hold users' text."""
    if newer := _NEWER_LINE.match(_last_line(bodies[0])):
        raise NewerFormatError(
            f"the state that an earlier job left on GitHub has format version {newer[1]}, "
            "and this perfgate reads up to version 1; upgrade perfgate"
        )
    if not _LINE.fullmatch(_last_line(bodies[0])):
        return None
    try:
        return TypeAdapter(kind).validate_json(_unpack(bodies))
    except ValueError:
        log.warning("the state that an earlier job left is damaged, so it is not used")
        return None


def seal_of(*bodies: str) -> str:
    """A digest of the record in these bodies. Bodies past its end make no difference."""
    return hashlib.sha256(_unpack(bodies)).hexdigest()[:32]


def _pack(record: object) -> bytes:
    return zlib.compress(TypeAdapter(type(record)).dump_json(record, exclude_defaults=True), 9)


def _unpack(bodies: tuple[str, ...]) -> bytes:
    """Empty where the lines are damaged."""
    lines = filter(None, (_LINE.fullmatch(_last_line(body)) for body in bodies))
    unpacker, data = zlib.decompressobj(), b""
    try:
        for line in lines:
            if not unpacker.eof and len(data) < MAX_UNPACKED_BYTES:
                room = MAX_UNPACKED_BYTES - len(data)
                data += unpacker.decompress(base64.b64decode(line[1]), room)
    except (ValueError, zlib.error):
        return b""
    return data


def _line(data: bytes) -> str:
    return f"<!-- perfgate:state:1 {base64.b64encode(data).decode()} -->"


def _last_line(body: str) -> str:
    return body.rstrip().rpartition("\n")[2]
