"""Where a record lies in the store. A folder and a git branch have the same layout.

    runs/RUNNER/YYYY-MM/DD/TIME_KIND_COMMIT_ID.json
    pins/RUNNER/YYYY-MM/DD/TIME_KIND_COMMIT_ID.json

A name says enough to choose runs without opening them. Folders stay small, so that a commit on the
data branch rewrites only small trees.
"""

import hashlib
import re
from dataclasses import dataclass
from datetime import UTC, datetime

from perfgate.records import Run

RUNS = "runs"
PINS = "pins"

_NO_COMMIT = "none"
_PATH = re.compile(
    r"\w+/[a-z0-9-]+/(?P<month>\d{4}-\d\d)/(?P<day>\d\d)/"
    r"(?P<time>\d{12})_(?P<kind>[a-z]+)_(?P<commit>[0-9a-f]+|none)_(?P<id>[\w-]+)\.json"
)


@dataclass(frozen=True, order=True)
class StoredFile:
    """What a file's path says about it. Entries sort by time."""

    moment: str
    path: str
    kind: str
    commit: str | None
    run_id: str


def runner_key(runner: str, target: str) -> str:
    """A folder name that is readable, safe on any file system, and distinct for each runner."""
    slug = re.sub(r"[^a-z0-9]+", "-", f"{target} {runner}".lower())[:48].strip("-")
    digest = hashlib.sha256(f"{target}\0{runner}".encode()).hexdigest()[:8]
    return f"{slug}-{digest}"


def path_of(section: str, run: Run) -> str:
    moment = run.started_at.astimezone(UTC)
    name = f"{moment:%H%M%S%f}_{run.kind}_{run.head.commit or _NO_COMMIT}_{run.id}.json"
    return f"{section}/{runner_key(run.runner, run.target)}/{moment:%Y-%m/%d}/{name}"


def moment_of(time: datetime) -> str:
    """As an `StoredFile` has it: text that sorts by time."""
    return f"{time.astimezone(UTC):%Y-%m-%dT%H%M%S%f}"


def parse_path(path: str) -> StoredFile | None:
    """None for a file that is no record, such as a README or a half-written scratch file."""
    match = _PATH.fullmatch(path)
    if match is None:
        return None
    return StoredFile(
        moment=f"{match['month']}-{match['day']}T{match['time']}",
        path=path,
        kind=match["kind"],
        commit=None if match["commit"] == _NO_COMMIT else match["commit"],
        run_id=match["id"],
    )
