"""`perfgate compare`: judge two files of results."""

from pathlib import Path
from typing import Annotated

import typer

from perfgate.cli import options
from perfgate.cli.terminal import show
from perfgate.errors import UsageError

_FILE_HELP = "A report.json or its folder, a stored run, or MIGraphX's results.csv."


def compare(
    old: Annotated[Path, typer.Argument(metavar="OLD", help=_FILE_HELP)],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The same, for the change.")],
    threshold: Annotated[
        str | None,
        typer.Option(metavar="PERCENT", help="The change that counts, if not OLD's own, or 3%."),
    ] = None,
    strict: options.StrictOption = False,
    out: options.OutOption = options.DEFAULT_OUT,
) -> None:
    """Tell whether the results in NEW are slower or wrong, against those in OLD.

    Measures nothing. Writes the same report as check, and has the same exit codes.
    """
    from perfgate.cli.outcome import exit_with_verdict
    from perfgate.judge import judge_runs
    from perfgate.render import render_summary, write_report
    from perfgate.results.joining import join_results
    from perfgate.results.reading import read_results

    options.check_report_out(out)
    share = None if threshold is None else _parse_threshold(threshold)
    written = (out / "report.json").resolve()
    if any(written in (path.resolve(), path.resolve() / "report.json") for path in (old, new)):
        raise UsageError(f"the new report would replace {out}/report.json; choose another --out")
    before, after = read_results(old), read_results(new)
    report = judge_runs([join_results(before, after, share)], problems=after.gaps)
    write_report(report, out)
    show(render_summary(report))
    show(f"Report: {out / 'report.md'}")
    exit_with_verdict(report, strict=strict)


def _parse_threshold(text: str) -> float:
    from perfgate.zoo.spelling import check_threshold, parse_percentage

    try:
        return check_threshold(parse_percentage(text))
    except ValueError as error:
        raise UsageError(f"cannot use --threshold {text}; {error}") from None
