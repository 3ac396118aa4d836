"""What the cells of a table of results say: headings, batch sizes and numbers."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto

from perfgate.units import is_time, parse_unit

BATCH = re.compile(r"\+?(\d{1,9})(?:[.,]0{1,2})?")
FAILED = re.compile(r"fail(ed|ure)?|error|crash(ed)?|time(d )?out|oom", re.IGNORECASE)
_NO_NUMBER = re.compile(r"[-\u2013\u2014]*|[-+]?(nan|inf(inity)?)|#?n/?a|null|none", re.IGNORECASE)
_NUMBER = re.compile(r"(?P<digits>[-+]?[.,]?\d[\d.,']*(?:e[-+]?\d+)?)(?P<unit>[mμun]?s(ec)?)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")

# A heading is understood only if all its words are. So `compile_time` and `timestamp` are not.
_MODEL = re.compile(r"(model|test|network|benchmark|case)s? ?(name|id)?|name")
_BATCH = re.compile(r"batch ?(size)?|bs")
_MEASUREMENT = re.compile(
    r"(?:(?:(?P<time>time|latency|duration|elapsed)|(?P<rate>rate|throughput)|runtime|total|mean"
    r"|avg|average|median|p\d+|inference|infer|run|exec|execution|gpu|compute|in"
    r"|per (?:run|batch))(?: |$))*"
    r"(?P<unit>.*?)(?: (?:mean|avg|median|p\d+|(?:per|/) (?:run|batch)))?"
)


class Kind(Enum):
    MODEL = auto()
    BATCH = auto()
    TIME = auto()
    RATE = auto()


@dataclass(frozen=True)
class Heading:
    """`kind` is None for a column that is not read. `unit` is "" where the title gives none."""

    title: str
    kind: Kind | None = None
    unit: str = ""


def read_heading(title: str) -> Heading:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", title))
    words = " ".join(re.findall(r"[^\W_]+|/", spaced.lower()))
    if _MODEL.fullmatch(words):
        return Heading(title, Kind.MODEL)
    if _BATCH.fullmatch(words):
        return Heading(title, Kind.BATCH)
    found = _MEASUREMENT.fullmatch(words)
    assert found, "the unit takes any rest"
    if unit := found["unit"]:
        with suppress(ValueError):
            parse_unit(unit := re.sub(r"^/ ?", "", unit) if found["time"] else unit)
            return Heading(
                title, Kind.TIME if is_time(unit) else Kind.RATE, unit.replace(" / ", "/")
            )
        return Heading(title)
    return Heading(title, Kind.TIME if found["time"] else Kind.RATE if found["rate"] else None)


def is_result(cell: str) -> bool:
    """Tell whether a cell holds a number, or says why there is none."""
    return bool(cell and (_match_number(cell) or _lacks_number(cell)))


def find_decimal_mark(cells: Iterable[str], delimiter: str) -> str | None:
    """The mark that the unmistakable numbers use, or None if `1.234` could go either way."""
    numbers = [match["digits"] for match in map(_match_number, cells) if match]
    clear = [each for each in numbers if not _GROUPED.fullmatch(each) or {*".,"} <= {*each}]
    marks: set[str] = {found[-1] for number in clear if (found := re.findall("[.,]", number))}
    if len(marks) == 1:
        return marks.pop()
    # Where the comma is the decimal mark, spreadsheets put something else between cells.
    return "." if delimiter == "," and not any("," in each for each in numbers) else None


def read_batch(cell: str) -> int:
    size = BATCH.fullmatch(cell)
    if size is None or int(size[1]) == 0:
        fix = "write a whole number above 0, without separators"
        raise ValueError(f"cannot use the batch {cell!r}; {fix}")
    return int(size[1])


def read_time_ms(cell: str, unit: str, batch: int, decimal_mark: str | None) -> float | None:
    """The time of one run, or None for a failure. A unit in the cell outweighs the column's."""
    if _lacks_number(cell):
        return None
    mistake = f"cannot use the time {cell!r}; write a number such as 12.5, or nothing for a failure"
    match = _match_number(cell)
    if match is None:
        raise ValueError(mistake)
    digits = match["digits"].replace("'", "")
    if decimal_mark is None and _GROUPED.fullmatch(digits):
        fix = f"write {re.sub('[.,]', '', digits)} or {digits}0"
        raise ValueError(f"the time {cell!r} can be read in two ways; {fix}")
    whole, _, fraction = digits.partition(decimal_mark or re.findall("[.,]", f".{digits}")[-1])
    if _GROUPED.fullmatch(whole):
        whole = re.sub("[.,]", "", whole)
    try:
        number = float(f"{whole}.{fraction}" if fraction else whole)
        return number and parse_unit(match["unit"] or unit)(number, batch)
    except ValueError:
        raise ValueError(mistake) from None


def _lacks_number(cell: str) -> bool:
    return bool(_NO_NUMBER.fullmatch(cell) or FAILED.fullmatch(cell))


def _match_number(cell: str) -> re.Match[str] | None:
    plain = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    return _NUMBER.fullmatch("".join(plain.lower().split()))
