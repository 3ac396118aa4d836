"""What a side makes for itself: its `setup`, its interpreter, and models that a command writes."""

import shlex
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from perfgate.errors import UsageError
from perfgate.measure.checkouts.kept import keep_checkout
from perfgate.measure.checkouts.sides import Checkout, Side
from perfgate.measure.system.channel import Channel
from perfgate.measure.system.digests import digest_values
from perfgate.measure.system.failure import SideError
from perfgate.measure.system.programs import run_program
from perfgate.measure.system.workspace import Workspace
from perfgate.render.logs import find_cause
from perfgate.zoo import Case, CommandSource, Entry
from perfgate.zoo.placeholders import fill_placeholders


class Builder:
    """Does each step once for a side, however many cases need it.

    Its methods raise UsageError, with the log as a note, for every case whose step failed.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._kept: dict[Path, Checkout] = {}
        self._outcomes: dict[str, str | SideError] = {}

    def set_up(self, side: Side, entry: Entry) -> Side:
        """`side`, in the checkout where the entry's `setup` has run."""
        if not entry.setup:
            return side
        root = side.checkout.root
        if root not in self._kept:
            self._kept[root] = keep_checkout(side, self._workspace)
        side = replace(side, checkout=self._kept[root])
        for count, argv in enumerate(entry.setup, 1):
            key = _key(side, entry, entry.setup[:count])
            self._run_once(key, argv, f"setup `{shlex.join(argv)}`", side, entry)
        return side

    def write_model(self, side: Side, case: Case, source: CommandSource) -> Path:
        entry = case.entry
        python = find_python(side, entry) or sys.executable
        values = {**case.dims, "batch": case.batch, "precision": case.precision, "python": python}
        key = _key(side, entry, entry.setup, fill_placeholders(source.command, values))
        model = self._workspace.scratch / f"model-{key[:16]}" / "model.onnx"
        model.parent.mkdir(exist_ok=True)
        argv = fill_placeholders(source.command, values | {"model": model})
        noun = f"source `{shlex.join(source.command)}`"
        self._run_once(key, argv, noun, side, entry)
        if not model.is_file():
            raise UsageError(f"{noun} wrote no model; have it write to the path in {{model}}")
        return model

    def runtime_of(self, python: Path, side: Side, entry: Entry) -> str:
        """The name and version of the ONNX Runtime that `python` imports."""

        def ask() -> str:
            environ = self._workspace.worker_environ | side.python_environ | entry.env
            try:
                with Channel(
                    cwd=side.checkout.folder,
                    environ=environ,
                    timeout_s=entry.timeout,
                    python=python,
                ) as channel:
                    return f"onnxruntime {channel.call('runtime_version')}"
            except SideError as error:
                log = error.failure.log
                cause = f"python {entry.python} cannot run a worker ({find_cause(log) or error})"
                fix = "give it NumPy and onnxruntime, as in a `setup` command"
                raise SideError(f"{cause}; {fix}", log=log) from error

        return self._once(_key(side, entry, entry.setup, str(python)), ask)

    def _run_once(self, key: str, argv: Sequence[str], noun: str, side: Side, entry: Entry) -> None:
        def run() -> str:
            self._workspace.progress.note(f"Running the {side.role}'s {noun}")
            return run_program(
                argv,
                noun=noun,
                folder=side.checkout.folder,
                environ={**self._workspace.environ, **side.python_environ, **entry.env},
                timeout_s=entry.setup_timeout,
            ).log

        self._once(key, run)

    def _once(self, key: str, step: Callable[[], str]) -> str:
        if key not in self._outcomes:
            try:
                self._outcomes[key] = step()
            except SideError as error:
                self._outcomes[key] = error
        outcome = self._outcomes[key]
        if isinstance(outcome, SideError):
            failure = UsageError(outcome.failure.cause)
            failure.add_note(outcome.failure.log)
            raise failure
        return outcome


def find_python(side: Side, entry: Entry) -> Path | None:
    """The entry's `python`. Its links stay, since they are what tells one venv from another."""
    name = entry.python
    if name is None:
        return None
    if "/" not in name:
        found = shutil.which(name, path=entry.env.get("PATH"))
    else:
        # An environment that neither git nor `setup` provides is only in the working tree.
        checkouts = [side.checkout] if entry.setup else [side.checkout, side.working_tree]
        paths = (checkout.folder / Path(name).expanduser() for checkout in checkouts)
        found = next(filter(None, map(shutil.which, paths)), None)
    if found is None:
        raise UsageError(f"there is no interpreter {name}; correct `python`, or make it in `setup`")
    return Path(found).absolute()


def _key(side: Side, entry: Entry, *step: object) -> str:
    return digest_values(str(side.checkout.root), entry.env, *step)
