"""What a side makes for itself: its `setup`, its interpreter, and models that a command writes."""

import itertools
import math
import shlex
import shutil
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from perfgate.errors import UsageError
from perfgate.packages import package_version
from perfgate.sides.kept import KeptCopy, SetupStep
from perfgate.sides.own_code import as_own
from perfgate.sides.requirements import pinned_requirements
from perfgate.sides.sides import Side
from perfgate.system.digests import digest_values, file_sha256
from perfgate.system.failure import SideError
from perfgate.system.git import find_repository
from perfgate.system.programs import run_program
from perfgate.system.workspace import Workspace
from perfgate.zoo import Case, CommandSource, Entry
from perfgate.zoo.model_cache import cached_model
from perfgate.zoo.placeholders import PINNED, fill_placeholders
from perfgate.zoo.sources import CommandDataset
from perfgate.zoo.tensorflow_files import converter_code, find_tensorflow_model


class Builder:
    """Does each step once for a side, however many cases need it.

    `planned` has the entries that each side will be asked for. Their steps make one build, so that
    a kept one is known to hold nothing else. The methods raise for every case whose step failed.
    """

    def __init__(self, workspace: Workspace, planned: Iterable[tuple[Side, Entry]] = ()) -> None:
        self._workspace = workspace
        self._planned = list(planned)
        self._kept: dict[Path, KeptCopy] = {}
        self._first_built_at: float | None = None
        self._outcomes: dict[str, str | SideError] = {}

    def set_up(self, side: Side, entry: Entry) -> Side:
        """`side`, in the checkout where the entry's `setup` has run."""
        if not entry.setup:
            return side
        root = side.checkout.root
        # Outside git nothing tells sources from other files, and there is one side only.
        if side.revision.commit and root not in self._kept:
            self._build(side, entry)
        if copy := self._kept.get(root):
            side = replace(side, checkout=copy.checkout, built_at=self._first_built_at)
            if _key(side, entry, entry.setup) not in self._outcomes:
                copy.unseal()
        self._run_setup(side, entry)
        return side

    def _build(self, side: Side, first: Entry) -> None:
        root = side.checkout.root
        planned = [entry for each, entry in self._planned if each.checkout.root == root]
        entries = [each for one in (first, *planned) for each in (one, one.reference_entry) if each]
        entries = list({_key(side, e, e.setup): e for e in entries if e.setup}.values())
        folder = side.checkout.folder.relative_to(root).as_posix()
        steps = [SetupStep(argv, folder, entry.env) for entry in entries for argv in entry.setup]
        repository = find_repository(side.working_tree.root, self._workspace.environ)
        assert repository is not None
        self._kept[root] = copy = KeptCopy(side, steps, repository, self._workspace)
        side = replace(side, checkout=copy.checkout, built_at=math.inf)
        if copy.is_built:
            self._workspace.progress.note(f"Using the {side.role}'s build of an earlier run")
            self._outcomes |= {key: "" for entry in entries for key in _setup_keys(side, entry)}
        else:
            for entry in entries:
                with suppress(SideError, UsageError):
                    self._run_setup(side, entry)
            if all(isinstance(self._outcomes.get(_key(side, e, e.setup)), str) for e in entries):
                copy.seal()
        self._first_built_at = self._first_built_at or time.time()

    def _run_setup(self, side: Side, entry: Entry) -> None:
        for key, command in zip(_setup_keys(side, entry), entry.setup, strict=True):
            place = side.checkout.folder, side.checkout.root
            words = (pinned_requirements(*place) if each == PINNED else [each] for each in command)
            argv = list(itertools.chain.from_iterable(words))
            self._run_once(key, argv, f"setup `{shlex.join(argv)}`", side, entry, building=True)

    def write_model(self, side: Side, case: Case, source: CommandSource) -> Path:
        values = {**case.dims, "batch": case.batch, "precision": case.precision}
        return self._write(side, case.entry, "source", source.command, values, "model.onnx")

    def write_dataset(self, side: Side, entry: Entry, source: CommandDataset) -> Path:
        # With any other suffix, numpy.savez would add its own.
        return self._write(side, entry, "dataset", source.command, {}, "dataset.npz")

    def _write(
        self,
        side: Side,
        entry: Entry,
        key: str,
        command: Sequence[str],
        values: Mapping[str, object],
        name: str,
    ) -> Path:
        """Run the command under the zoo's `key`. The stem of `name` is its placeholder."""
        values = {**values, "python": find_python(side, entry) or sys.executable}
        step = _key(side, entry, entry.setup, fill_placeholders(command, values))
        path, noun = self._workspace.scratch / step[:16] / name, f"{key} `{shlex.join(command)}`"
        path.parent.mkdir(exist_ok=True)
        self._run_once(
            step, fill_placeholders(command, {**values, path.stem: path}), noun, side, entry
        )
        if not path.exists():
            raise UsageError(
                f"{noun} wrote no {path.stem}; have it write to the path in {{{path.stem}}}"
            )
        return path

    def as_onnx(self, side: Side, entry: Entry, path: Path) -> Path:
        """The file itself, or what tf2onnx makes of it in the entry's `python` or in our own."""
        model = find_tensorflow_model(path.absolute())
        if model is None:
            return path
        python = find_python(side, entry)

        def convert(output: Path) -> None:
            argv = model.command(str(python or sys.executable), output)
            self._run_once(_key(side, entry, argv), argv, f"conversion of {path.name}", side, entry)

        if python:  # what it imports is the side's own affair, so no other run can use the result
            output = self._workspace.scratch / f"{_key(side, entry, str(python), str(path))}.onnx"
            convert(output)
            return output
        versions = [package_version(name) for name in ("tf2onnx", "tensorflow")]
        if None in versions:
            fix = "install perfgate's `tensorflow` extra, or give the entry a `python` with tf2onnx"
            raise UsageError(f"{path.name} is a TensorFlow model, and must be converted; {fix}")
        key = [converter_code(), *map(str, versions), *map(file_sha256, model.files)]
        return cached_model(model.path.stem, key, "model.onnx", convert)

    def version_of(self, side: Side, entry: Entry) -> str:
        """The first line that the backend's program for its version prints."""
        python = find_python(side, entry) or sys.executable
        argv = fill_placeholders(entry.backend.version_program, {"python": python})
        key = _key(side, entry, entry.setup, "version", argv)
        printed = self._run_once(key, argv, f"version_command `{shlex.join(argv)}`", side, entry)
        return printed.strip().partition("\n")[0]

    def _run_once(
        self,
        key: str,
        argv: Sequence[str],
        noun: str,
        side: Side,
        entry: Entry,
        *,
        building: bool = False,
    ) -> str:
        if key not in self._outcomes:
            workspace = self._workspace
            workspace.progress.note(f"Running the {side.role}'s {noun}")
            environ = {**workspace.environ, **entry.env}
            try:
                with as_own(side, argv, environ, workspace, building=building) as (arguments, own):
                    self._outcomes[key] = run_program(
                        arguments,
                        noun=noun,
                        folder=side.checkout.folder,
                        environ=own,
                        timeout_s=entry.setup_timeout,
                    ).log
            except SideError as error:
                self._outcomes[key] = error
        if isinstance(outcome := self._outcomes[key], SideError):
            raise outcome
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
        path = Path(name).expanduser()
        if entry.setup and path.is_relative_to(side.working_tree.root):
            path = side.checkout.root / path.relative_to(side.working_tree.root)
        paths = (checkout.folder / path for checkout in checkouts)
        found = next(filter(None, map(shutil.which, paths)), None)
    if found is None:
        raise UsageError(f"there is no interpreter {name}; correct `python`, or make it in `setup`")
    return Path(found).absolute()


def _setup_keys(side: Side, entry: Entry) -> list[str]:
    """One for each command. Entries whose setups start alike share those steps."""
    return [_key(side, entry, entry.setup[: place + 1]) for place in range(len(entry.setup))]


def _key(side: Side, entry: Entry, *step: object) -> str:
    return digest_values(str(side.checkout.root), entry.env, *step)
