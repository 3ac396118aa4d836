"""Time a clean check of the `quick` suite, in turns with the perfgate of another commit."""

import json
import sysconfig
import time
import venv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks.escapes.checking import Gate, NoVerdictError
from benchmarks.escapes.edits import README
from benchmarks.escapes.planting import PROJECT, clone, commit, git

_ROUNDS = 5


def time_clean_checks(command: Sequence[str], other: str, cache: Path) -> tuple[float, float]:
    """The seconds of `command` on this commit, and of the other commit's perfgate on its own.

    The quickest of each one's runs counts: the first fills its caches, and a disturbed pair costs
    either of them many more.
    """
    with _edited(git(PROJECT, "rev-parse", "HEAD")) as ours, _edited(other) as theirs:
        this = Gate(command, cache / "this"), ours
        that = Gate(_install(theirs), cache / "other"), theirs
        rounds = [(_seconds(*this), _seconds(*that)) for _ in range(_ROUNDS)]
    return min(seconds for seconds, _ in rounds), min(seconds for _, seconds in rounds)


@contextmanager
def _edited(revision: str) -> Iterator[Path]:
    with clone(PROJECT, revision) as root:
        commit(root, [README])
        yield root


def _install(project: Path) -> list[str]:
    """An editable install of the project, which borrows this interpreter's libraries."""
    folder = project.parent / "venv"
    venv.create(folder, symlinks=True)
    paths = [project / "bot", project / "engine", sysconfig.get_path("purelib")]
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "perfgate.pth").write_text("\n".join(map(str, paths)))
    return [str(folder / "bin/python"), "-m", "perfgate"]


def _seconds(gate: Gate, root: Path) -> float:
    started = time.monotonic()
    done = gate.check(root, "--suite", "quick", "--base", "HEAD~")
    seconds = time.monotonic() - started
    report = root / "reports/latest/report.json"
    if done.returncode or json.loads(report.read_bytes())["verdict"] != "pass":
        raise NoVerdictError(f"a clean check was not green: {(done.stdout or done.stderr)[-1500:]}")
    return seconds
