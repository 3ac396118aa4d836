"""A report as CSV, with names that stay text in a spreadsheet."""

import csv
import io
from collections.abc import Callable

from perfgate.judge.rows import explain_row
from perfgate.logs import printable
from perfgate.records import CaseResult, Report

Cell = str | float | None

CSV_START = "id,model,batch,precision,runner,"
# A cell that starts with one of these is a formula. Some programs accept the full-width forms too.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_COLUMNS: dict[str, Callable[[CaseResult], Cell]] = {
    "id": lambda row: row.id,
    "model": lambda row: row.model,
    "batch": lambda row: row.batch,
    "precision": lambda row: row.precision,
    "runner": lambda row: row.runner,
    "backend": lambda row: row.backend,
    "verdict": lambda row: row.verdict,
    "gate": lambda row: str(row.rules.gate).lower(),
    "speed": lambda row: row.speed.status,
    "rate_base": lambda row: row.speed.rate_base,
    "rate_head": lambda row: row.speed.rate_head,
    "change": lambda row: row.speed.change,
    "change_low": lambda row: row.speed.interval[0] if row.speed.interval else None,
    "change_high": lambda row: row.speed.interval[1] if row.speed.interval else None,
    "accuracy": lambda row: row.accuracy.status,
    "reason": explain_row,
}


def render_csv(report: Report) -> bytes:
    """A heading and a row for each case. The byte-order mark tells Excel that it is UTF-8."""
    text = io.StringIO()
    # Quoted, a name that holds a semicolon stays one cell where that is the delimiter.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    text.write(",".join(_COLUMNS) + writer.dialect.lineterminator)
    writer.writerows([_as_text(cell(row)) for cell in _COLUMNS.values()] for row in report.cases)
    return text.getvalue().encode("utf-8-sig")


def _as_text(cell: Cell) -> Cell:
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
