"""Run a real `perfgate check` of a planted change, with default settings."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.escapes.change import Deserves
from benchmarks.escapes.edits import ZOO
from benchmarks.escapes.planting import BASE, Planted, clone, earlier_branch, git
from benchmarks.escapes.results import Result, Verdict
from benchmarks.escapes.symptoms import Difference

_BAD_INPUT = 2
_UNTIMED = ("--budget", "0")


class NoVerdictError(Exception):
    pass


@dataclass(frozen=True)
class _Finding:
    verdict: Verdict
    reason: str
    is_wrong: bool = False
    is_changed: bool = False


@dataclass(frozen=True)
class Gate:
    """A perfgate under test, and the folder that it gets for its caches."""

    command: Sequence[str]
    cache: Path

    def check(
        self, root: Path, *arguments: str, variables: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        environment = {**os.environ, **(variables or {}), "XDG_CACHE_HOME": str(self.cache)}
        # Without bytecode, each of a check's many processes would compile perfgate again.
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        command = [*self.command, "check", "--target", "cpu", *arguments]
        return subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)


def examine(gate: Gate, planted: Planted, proof: Difference, out: Path, *, quick: bool) -> Result:
    """The report, the check's output and the change itself are left in a folder under `out`.

    With `quick`, a fault that is not about cost is first checked without timing. Timing cannot
    clear a wrong output, so that verdict stands if the outputs alone earn it.
    """
    change, started = planted.change, time.monotonic()
    folder = out / change.id
    is_untimed = quick and change.deserves != Deserves.GREEN and proof.is_faulty_at_any_speed
    if is_untimed:
        found = _check(gate, planted, folder, *_UNTIMED)
        is_untimed = found.is_wrong or (found.is_changed and change.deserves == Deserves.REVIEW)
    if not is_untimed:
        found = _check(gate, planted, folder)
    return Result(
        id=change.id,
        deserves=change.deserves,
        verdict=found.verdict,
        reason=found.reason,
        moved=proof.moved,
        is_untimed=is_untimed,
        seconds=round(time.monotonic() - started, 1),
        trees=planted.trees,
        perfgate=" ".join(gate.command),
    )


def _check(gate: Gate, planted: Planted, folder: Path, *arguments: str) -> _Finding:
    change = planted.change
    shutil.rmtree(folder, ignore_errors=True)
    with clone(planted.origin, earlier_branch(change) if change.after else change.id) as root:
        variables = {
            name: os.pathsep.join(filter(None, [str(root / path), os.environ.get(name)]))
            for name, path in change.repository.search_paths.items()
        }
        if change.after:
            earlier = folder / "earlier"
            done = gate.check(root, "--out", str(earlier), *_UNTIMED, variables=variables)
            _read(done, earlier, edits_zoo=False)
            git(root, "checkout", change.id)
        report = folder / "report"
        done = gate.check(root, "--out", str(report), *arguments, variables=variables)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "check.log").write_text(done.stderr + done.stdout)
        (folder / "change.diff").write_text(git(root, "diff", f"origin/{BASE}", "HEAD"))
        return _read(done, report, edits_zoo=bool(git(root, "diff", f"origin/{BASE}", "--", ZOO)))


def _read(done: subprocess.CompletedProcess[str], folder: Path, *, edits_zoo: bool) -> _Finding:
    """A refused edit of the zoo stops a merge as a red report does. Other trouble shows nothing."""
    file = folder / "report.json"
    if done.returncode == _BAD_INPUT and edits_zoo and ZOO in done.stderr:
        return _Finding(Verdict.FAIL, f"Refused: {done.stderr.strip()}", is_wrong=True)
    if done.returncode in (0, 1) and file.exists():
        report = json.loads(file.read_bytes())
        verdict, rows = Verdict(report["verdict"]), report.get("cases", ())
        statuses = {row[part]["status"] for row in rows for part in ("speed", "accuracy")}
        if (verdict is Verdict.FAIL) == bool(done.returncode):
            return _Finding(
                verdict,
                next(iter(report.get("reasons", ())), ""),
                is_wrong=verdict is Verdict.FAIL and bool(statuses & {"fail", "error"}),
                is_changed=verdict is not Verdict.PASS and "changed" in statuses,
            )
    raise NoVerdictError(f"check exited with {done.returncode}: {done.stderr[-1500:]}")
