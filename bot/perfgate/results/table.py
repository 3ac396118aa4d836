"""Reads MIGraphX's `results.csv` (model, batch, time in ms), also as a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile

from perfgate.errors import UsageError
from perfgate.results import cells
from perfgate.results.cells import Heading, Kind
from perfgate.zoo.limits import MAX_CASES

# The comma comes last, since it may also be the decimal mark of a file that uses another.
_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_TOTAL = re.compile(r"(total|sum|average|mean):?", re.IGNORECASE)
_PLAIN = (Heading("", Kind.MODEL), Heading("", Kind.BATCH), Heading("", Kind.TIME))
# Room for a comment or a repeated heading beside each row.
_MAX_LINES = 2 * MAX_CASES + 100
_LAYOUT = "each row is MODEL,BATCH,TIME with the time in ms"

# The cells of each line, by its number.
_Lines = dict[int, list[str]]


@dataclass(frozen=True, kw_only=True)
class Table:
    """`times_ms` has a time for each row of a model and batch: None where the model failed.

    `skipped` has the lines that were taken for titles and comments, and `reading` says how the
    others were read.
    """

    times_ms: Mapping[tuple[str, int], Sequence[float | None]]
    skipped: Mapping[int, str]
    reading: str


def read_table(text: str, origin: str) -> Table:
    """Raises UsageError with a line for each mistake."""
    try:
        splits = {delimiter: _split(text, delimiter) for delimiter in _DELIMITERS}
    except csv.Error as error:
        raise UsageError(f"{origin} is not a CSV file ({error}); {_LAYOUT}") from None
    delimiter = max(splits, key=lambda each: _fit(splits[each]))
    lines = splits[delimiter]
    headings, rows = _find_rows(lines, origin)
    if len(rows) > MAX_CASES or len(lines) == _MAX_LINES:
        raise UsageError(f"{origin} is over the limit of {MAX_CASES:,} cases; split it")
    if not rows:
        raise UsageError(f"{origin} has no results; {_LAYOUT}")
    columns = _choose_columns(headings, origin)
    timed = headings[columns[-1]]
    times_ms = _read_rows(rows, headings, columns, delimiter, origin)
    column = f"the column {timed.title!r}" if timed.title else "the third column"
    reading = f"with {_DELIMITERS[delimiter]} between cells, and {column} in {timed.unit or 'ms'}"
    if any(len(times) > 1 for times in times_ms.values()):
        reading += "; a repeated row is one more measurement"
    skipped = {number: next(filter(None, lines[number])) for number in lines.keys() - rows.keys()}
    return Table(times_ms=times_ms, skipped=skipped, reading=reading)


def _split(text: str, delimiter: str) -> _Lines:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    lines = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return dict(islice(((number, line) for number, line in lines if any(line)), _MAX_LINES))


def _fit(lines: _Lines) -> tuple[int, int]:
    """How far the lines have their three cells, and then how many have a batch."""
    widths = sum(min(len(line), len(_PLAIN)) for line in lines.values())
    return widths, sum(any(map(cells.BATCH.fullmatch, line)) for line in lines.values())


def _find_rows(lines: _Lines, origin: str) -> tuple[Sequence[Heading], _Lines]:
    """The columns' headings, and the lines that are neither those, titles, comments nor a total."""
    rows = {number: line for number, line in lines.items() if not _is_comment(line)}
    above = list(takewhile(lambda number: not _is_row(rows[number]), rows))
    for count, number in enumerate(above, 1):
        if {Kind.MODEL, Kind.BATCH} <= {cells.read_heading(cell).kind for cell in rows[number]}:
            return _under_heading(rows[number], dict(list(rows.items())[count:]))
    for number in above:
        if sum(map(bool, rows.pop(number))) >= len(_PLAIN):
            fix = "name the columns model, batch and time_ms, or remove the line"
            raise UsageError(f"{origin}:{number}: this is neither a heading nor a row; {fix}")
    margin = min((line.index(next(filter(None, line))) for line in rows.values()), default=0)
    return _PLAIN, _without_total({number: line[margin:] for number, line in rows.items()}, 1)


def _under_heading(titles: list[str], lines: _Lines) -> tuple[list[Heading], _Lines]:
    rows = {number: line for number, line in lines.items() if line != titles}
    headings = list(map(cells.read_heading, titles))
    model, batch = (
        [each.kind for each in headings].index(kind) for kind in (Kind.MODEL, Kind.BATCH)
    )
    number, units = next(iter(rows.items()), (0, titles))
    if not _cell(units, model).strip("()[]-") and not re.search(r"\d", "".join(units)):
        del rows[number]
        for place, each in enumerate(headings):
            unit = _cell(units, place).strip("()[]-")
            if place != batch and unit not in ("", each.unit):
                headings[place] = cells.read_heading(f"{each.title} ({unit})")
    return headings, _without_total(rows, batch)


def _is_row(line: Sequence[str]) -> bool:
    return any(map(cells.is_result, line[1:]))


def _is_comment(line: Sequence[str]) -> bool:
    if not line[0].startswith(("#", "```", "sep=")) or any(map(cells.BATCH.fullmatch, line)):
        return False
    return all(cells.read_heading(cell).kind is not Kind.BATCH for cell in line[1:])


def _without_total(rows: _Lines, batch_column: int) -> _Lines:
    """Drop a spreadsheet's closing sum. Its batch is empty or the sum, unlike a model's."""
    if len(rows) < 3 or not _TOTAL.fullmatch(next(filter(None, rows[max(rows)]))):
        return rows
    *batches, last = (_cell(line, batch_column) for line in rows.values())
    total = sum(int(size[1]) for size in map(cells.BATCH.fullmatch, batches) if size)
    return dict(list(rows.items())[:-1]) if last in ("", str(total)) else rows


def _choose_columns(headings: Sequence[Heading], origin: str) -> list[int]:
    """The places of the model, the batch and the time. A rate serves where there is no time."""
    places = {kind: [n for n, each in enumerate(headings) if each.kind is kind] for kind in Kind}
    chosen = [places[Kind.MODEL], places[Kind.BATCH], places[Kind.TIME] or places[Kind.RATE]]
    for rivals in chosen:
        if len(rivals) > 1:
            titles = " or ".join(repr(headings[place].title) for place in rivals)
            raise UsageError(f"{origin}: the column to read could be {titles}; keep one")
    timed = headings[chosen[-1][0]] if chosen[-1] else None
    if timed is None or (timed.kind is Kind.RATE and not timed.unit):
        titles = ", ".join(repr(each.title) for each in headings if each.title)
        fix = "name its column time_ms, time_us, time_s, inferences/s or runs/s"
        raise UsageError(f"{origin}: none of {titles} is clearly a run's time or rate; {fix}")
    return [place for (place,) in chosen]


def _read_rows(
    rows: _Lines, headings: Sequence[Heading], columns: Sequence[int], delimiter: str, origin: str
) -> dict[tuple[str, int], list[float | None]]:
    unit = headings[columns[-1]].unit or "ms"
    mark = cells.find_decimal_mark((_cell(line, columns[-1]) for line in rows.values()), delimiter)
    times_ms: dict[tuple[str, int], list[float | None]] = {}
    firsts: dict[tuple[str, int], tuple[int, list[str]]] = {}
    mistakes = []
    for number, line in rows.items():
        model, batch, time = (_cell(line, place) for place in columns)
        others = [_cell(line, place) for place in range(len(headings)) if place not in columns]
        try:
            if any(line[len(headings) :]):
                raise ValueError(f"this row has {len(line)} values; {_LAYOUT}, quoted if need be")
            if not model:
                raise ValueError(f"the model's name is missing; {_LAYOUT}")
            key = model, cells.read_batch(batch)
            first, first_others = firsts.setdefault(key, (number, others))
            if others != first_others:
                cause = f"line {first} has this model and batch, and differs in another column"
                raise ValueError(f"{cause}; put that in the model's name, or remove the column")
            time_ms = cells.read_time_ms(time, unit, key[1], mark)
        except ValueError as error:
            mistakes.append(f"{origin}:{number}: {error}")
        else:
            has_failed = any(map(cells.FAILED.fullmatch, others))
            times_ms.setdefault(key, []).append(None if has_failed else time_ms)
    if mistakes:
        raise UsageError("\n".join(mistakes))
    return times_ms


def _cell(line: Sequence[str], place: int) -> str:
    return line[place] if place < len(line) else ""
