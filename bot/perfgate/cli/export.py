"""`perfgate export`: a report for spreadsheets and for CI test tabs."""

from pathlib import Path
from typing import Annotated

import typer

from perfgate.cli import options
from perfgate.cli.terminal import warn
from perfgate.errors import RunError


def export(
    report: Annotated[
        Path, typer.Argument(metavar="[REPORT]", help="A report.json, or its folder.")
    ] = options.DEFAULT_OUT,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a row for each case here.")
    ] = None,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a test for each case here.")
    ] = None,
) -> None:
    """Write a report as CSV and as JUnit XML.

    Without an option, it writes report.csv and junit.xml beside the report.
    """
    from perfgate.files import refuse_to_replace
    from perfgate.render.junit import JUNIT_START, render_junit
    from perfgate.render.spreadsheet import CSV_START, render_csv
    from perfgate.results.reading import read_report

    found = read_report(report)
    file = report / "report.json" if report.is_dir() else report
    if csv is None and junit is None:
        csv, junit = file.with_name("report.csv"), file.with_name("junit.xml")
    for path, start, option in ((csv, CSV_START, "--csv"), (junit, JUNIT_START, "--junit")):
        if path:
            refuse_to_replace(path, start, option)
    if csv:
        _write(csv, render_csv(found))
    if junit:
        _write(junit, render_junit(found))


def _write(path: Path, content: bytes) -> None:
    from perfgate.files import make_ignored_dir

    try:
        if not path.parent.exists():
            make_ignored_dir(path.parent)
        # Not by renaming, so that the path may be a pipe or /dev/stdout.
        path.write_bytes(content)
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror}; choose another path") from None
    warn(f"Wrote {path}")
