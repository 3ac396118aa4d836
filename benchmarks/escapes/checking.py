"""Run a real `perfgate check` of a planted change, with default settings."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.escapes.planting import Planted, clone, earlier_branch, git
from benchmarks.escapes.results import Result, Verdict
from benchmarks.escapes.symptoms import Difference

_BAD_INPUT = 2


class NoVerdictError(Exception):
    pass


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


def examine(gate: Gate, planted: Planted, proof: Difference, out: Path) -> Result:
    """The report, the check's output and the change itself are left in a folder under `out`."""
    change, started = planted.change, time.monotonic()
    folder = out / change.id
    shutil.rmtree(folder, ignore_errors=True)
    with clone(planted.origin, earlier_branch(change) if change.after else change.id) as root:
        variables = {
            name: os.pathsep.join(filter(None, [str(root / path), os.environ.get(name)]))
            for name, path in change.repository.search_paths.items()
        }
        if change.after:
            gate.check(root, "--out", str(root.parent / "earlier"), variables=variables)
            git(root, "checkout", change.id)
        done = gate.check(root, "--out", str(folder), variables=variables)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "check.log").write_text(done.stderr + done.stdout)
        (folder / "change.diff").write_text(git(root, "diff", "origin/HEAD", "HEAD"))
    verdict, reason = _read_verdict(done, folder)
    return Result(
        id=change.id,
        deserves=change.deserves,
        verdict=verdict,
        reason=reason,
        moved=proof.moved,
        seconds=round(time.monotonic() - started, 1),
        trees=planted.trees,
        perfgate=" ".join(gate.command),
    )


def _read_verdict(done: subprocess.CompletedProcess[str], folder: Path) -> tuple[Verdict, str]:
    """A refused zoo stops a merge as a red report does. A check that broke down shows nothing."""
    report = folder / "report.json"
    if done.returncode == _BAD_INPUT and "models.yaml" in done.stderr:
        return Verdict.FAIL, f"Refused: {done.stderr.strip().splitlines()[-1]}"
    if done.returncode in (0, 1) and report.exists():
        content = json.loads(report.read_bytes())
        verdict = Verdict(content["verdict"])
        if (verdict is Verdict.FAIL) == bool(done.returncode):
            return verdict, next(iter(content.get("reasons", ())), "")
    raise NoVerdictError(f"check exited with {done.returncode}; see {folder / 'check.log'}")
