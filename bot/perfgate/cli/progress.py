"""Progress on stderr: a bar on a terminal, and plain lines anywhere else."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as rich_progress
from rich.console import Console

from perfgate.cli.terminal import as_text, warn
from perfgate.system.progress import Activity, Progress, Stage

_STAGES = {
    Activity.PREPARING: "Preparing models and inputs",
    Activity.CHECKING: "Checking {case_id} ({count}/{total})",
    Activity.FEEDING: "Running the {side} of {case_id} on its rows ({count:,}/{total:,})",
    Activity.PAIRING: "Timing {case_id} (pairs so far: {count})",
    Activity.TIMING: "Timing {case_id} (instances so far: {count})",
    Activity.SOAKING: "Soaking {case_id}",
}


class Lines:
    def note(self, line: str) -> None:
        warn(line)

    def advance(self, stage: Stage, done: float, left_s: float | None) -> None:
        line = _describe(stage)
        warn(line if left_s is None else f"{line}, {_time_left(left_s)}")


class Bar:
    def __init__(self, display: rich_progress.Progress) -> None:
        self._display = display
        self._task = display.add_task("", total=1.0, left="")

    def note(self, line: str) -> None:
        self._display.console.out(as_text(line), highlight=False)

    def advance(self, stage: Stage, done: float, left_s: float | None) -> None:
        left = "" if left_s is None else _time_left(left_s)
        text = as_text(_describe(stage))
        self._display.update(self._task, description=text, completed=done, left=left, refresh=True)


@contextmanager
def open_progress() -> Iterator[Progress]:
    console = Console(stderr=True)
    if not sys.stderr.isatty() or console.is_dumb_terminal:
        yield Lines()
        return
    # Drawn on demand only: a thread that redraws would compete with what is being timed.
    with rich_progress.Progress(
        rich_progress.BarColumn(bar_width=20),
        rich_progress.TextColumn("{task.fields[left]}"),
        rich_progress.TextColumn("{task.description}", markup=False),
        console=console,
        auto_refresh=False,
        transient=True,
    ) as display:
        yield Bar(display)


def _describe(stage: Stage) -> str:
    return _STAGES[stage.activity].format_map(vars(stage))


def _time_left(seconds: float) -> str:
    if seconds < 90:
        return f"about {max(1, round(seconds))} s left"
    return f"about {round(seconds / 60)} min left"
