"""The reports handed to `publish`, read as untrusted data: only their measurements are kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from perfgate.errors import UsageError
from perfgate.files import read_at_most
from perfgate.judge.merge import merge
from perfgate.records import Report, Run, Verdict, from_json

# Thousands of cases fit; the limit keeps a stranger's artifact from exhausting memory.
MAX_TOTAL_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Delivery:
    """`runs` are of one kind, and of the same two commits.

    `absent` has a sentence for each path that does not exist, `unreadable` for each bad report.
    `claims_failure` says that a report's own verdict was `fail`, which explains a failed job.
    """

    runs: tuple[Run, ...] = ()
    absent: tuple[str, ...] = ()
    unreadable: tuple[str, ...] = ()
    claims_failure: bool = False

    @property
    def problems(self) -> tuple[str, ...]:
        return (*self.absent, *self.unreadable)

    @property
    def base(self) -> str | None:
        return base_of(self.runs)


def base_of(runs: Sequence[Run]) -> str | None:
    """The commit that the runs compared with."""
    return next((run.base.commit for run in runs if run.base and run.base.commit), None)


def read_delivery(paths: Sequence[Path]) -> Delivery:
    reports, unreadable = [], []
    room = MAX_TOTAL_BYTES
    for file in dict.fromkeys(file for path in paths if path.exists() for file in _files(path)):
        try:
            if (data := read_at_most(file, room)) is None:
                limit = f"{MAX_TOTAL_BYTES >> 20} MiB"
                raise UsageError(f"{file} takes the reports past {limit}; run fewer cases")
            room -= len(data)
            reports.append(from_json(Report, data, str(file)))
        except UsageError as error:
            unreadable.append(error.message)
    runs = tuple(run for report in reports for run in (*report.earlier_runs, *report.runs))
    try:
        merge(runs)
    except UsageError as mixture:
        runs = ()
        unreadable.append(mixture.message)
    return Delivery(
        runs=runs,
        absent=tuple(
            f"{path} does not exist; give a report.json, or a folder that holds some"
            for path in paths
            if not path.exists()
        ),
        unreadable=tuple(unreadable),
        claims_failure=any(report.verdict is Verdict.FAIL for report in reports),
    )


def _files(path: Path) -> list[Path]:
    """A folder stands for each report.json below it, or else for all its JSON files."""
    if not path.is_dir():
        return [path]
    # A link in an artifact could point at any file of the machine that publishes.
    found = sorted(
        file for file in path.rglob("*.json") if file.is_file() and not file.is_symlink()
    )
    return [file for file in found if file.name == "report.json"] or found
