"""report.json and report.md on disk."""

from contextlib import suppress
from pathlib import Path

from perfgate.errors import RunError
from perfgate.files import make_ignored_dir, refuse_to_replace, write_atomically
from perfgate.records import Report, to_json
from perfgate.render.markdown import render_markdown
from perfgate.render.wording import HEADLINES

_STARTS = {
    "report.json": r'\{\s*"version": ?\d+,\s*"verdict": ?"\w+",\s*"reasons"',
    "report.md": rf"## \S+ ({'|'.join(HEADLINES.values())})",
}


def check_report_folder(folder: Path) -> None:
    """Raise UsageError if a report there would take the place of a file of the user's."""
    for name, start in _STARTS.items():
        refuse_to_replace(folder / name, start, "--out")


def write_report(report: Report, folder: Path) -> None:
    check_report_folder(folder)
    try:
        make_ignored_dir(folder)
        write_atomically(folder / "report.json", to_json(report, indent=1))
        write_atomically(folder / "report.md", render_markdown(report))
    except OSError as error:
        # An earlier run's pass must not be taken for this one's.
        for name in _STARTS:
            with suppress(OSError):
                (folder / name).unlink()
        raise RunError(
            f"cannot write the report to {folder}: {error.strerror}; choose another --out"
        ) from error
