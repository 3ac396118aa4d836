"""report.json and report.md on disk."""

from contextlib import suppress
from pathlib import Path

from perfgate.errors import RunError
from perfgate.files import make_ignored_dir, write_atomically
from perfgate.records import Report, to_json
from perfgate.render.markdown import render_markdown


def write_report(report: Report, folder: Path) -> None:
    try:
        make_ignored_dir(folder)
        write_atomically(folder / "report.json", to_json(report, indent=1))
        write_atomically(folder / "report.md", render_markdown(report))
    except OSError as error:
        # An earlier run's pass must not be taken for this one's.
        for name in ("report.json", "report.md"):
            with suppress(OSError):
                (folder / name).unlink()
        raise RunError(
            f"cannot write the report to {folder}: {error.strerror}; choose another --out"
        ) from error
