"""Makes one side of a case ready to run: builds it, finds its model and writes its inputs."""

import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from perfgate.errors import PerfgateError, UsageError
from perfgate.records import ModelOrigin, Role
from perfgate.sides.builds import Builder, find_python
from perfgate.sides.own_code import own_environ
from perfgate.sides.sides import Side
from perfgate.sides.subjects import NO_MODEL, Inputs, ModelFile, Subject, write_inputs
from perfgate.system.arrays import Arrays
from perfgate.system.digests import digest_values, file_sha256
from perfgate.system.threads import Once
from perfgate.system.workspace import Workspace
from perfgate.zoo import Case, CommandSource, FileSource, UrlSource, fetch_model, model_digest
from perfgate.zoo.datasets import Dataset
from perfgate.zoo.fetching import check_output_names, is_built, moving_address, open_dataset
from perfgate.zoo.inputs import InputMaker
from perfgate.zoo.model_file import read_model
from perfgate.zoo.sources import CommandDataset, RecipeSource


class Preparer:
    """Prepares subjects, reading each model once however many cases and sides share it.

    Its methods raise PerfgateError for a model that cannot be had or fed.
    """

    def __init__(self, workspace: Workspace, planned: Iterable[tuple[Side, Case]] = ()) -> None:
        self._workspace = workspace
        self._builder = Builder(workspace, ((side, case.entry) for side, case in planned))
        self._downloads: dict[object, ModelFile] = {}
        self._once = Once()

    def verify_cached(self, side: Side, case: Case) -> None:
        """Hash a recipe's model ahead, in any thread. One that is not built is left to `obtain`."""
        if isinstance(case.entry.source, RecipeSource):
            with suppress(PerfgateError):
                is_built(case.entry.source, side.checkout.find_above("bot/perfgate"))

    def obtain(self, side: Side, case: Case) -> bool:
        """Build and download ahead, in the main thread, where a signal can stop that.

        True if `prepare` has only files left to read and write, which any thread may do.
        """
        entry = case.entry
        with suppress(Exception):  # `prepare` raises it again
            if entry.backend.reads_only_onnx and not (entry.dataset or entry.reference_entry):
                return bool(self._files(*self._build(side, case)))
        return False

    def prepare(self, side: Side, case: Case) -> Subject:
        found = self.find(side, case)
        if not found.backend.needs_inputs:
            return found
        check_output_names(found.case.entry, found.reference_model.path)
        return replace(found, inputs=self.inputs(found, seed=0))

    def find(self, side: Side, case: Case) -> Subject:
        """The subject, not yet fed."""
        built, located = self._build(side, case)
        backend, python = case.entry.backend, find_python(built, case.entry)
        reference = None
        if backend.reads_only_onnx:
            model, reference = self._model(built, located), self._reference(side, case)
        else:
            file = self._fetch(built, located) if case.entry.source else None
            model = replace(NO_MODEL, stands_for=file)
            if backend.needs_inputs:
                reference = self._reference(side, case)
                model = self._onnx_model(built, located, file, reference)
        version = self._builder.version_of(built, case.entry) if backend.version_program else None
        return Subject(
            side=built,
            case=located,
            model=model,
            reference=reference,
            python=python,
            version=version,
        )

    def maker(self, found: Subject) -> InputMaker:
        case, model = found.case, found.model
        specs = {name: spec.model_dump() for name, spec in case.entry.inputs.items()}
        folder = found.side.checkout.folder
        data = case.entry.dataset and (str(case.entry.dataset), str(folder))
        key = digest_values(model.sha256, case.batch, dict(case.dims), specs, data)
        return self._once(
            key, lambda: InputMaker(case, model.path, folder, self._dataset(found.side, case))
        )

    def version_notes(self, case: Case) -> list[str]:
        """A sentence that names the version of each of the case's files that nothing pins."""
        return [
            f"Nothing pins {address}, so its newest version was used. "
            f"To keep to that one, set sha256: {file.sha256}"
            for entry in filter(None, (case.entry, case.entry.reference_entry))
            if (address := moving_address(entry)) and (file := self._downloads.get(entry.source))
        ]

    def inputs(self, found: Subject, seed: int) -> Inputs:
        maker = self.maker(found)
        return self._once((maker, seed), lambda: self.write(f"seed {seed}", maker.make(seed)))

    def filled_inputs(self, subject: Subject, value: int) -> Inputs:
        feeds = {name: np.full_like(array, value) for name, array in subject.inputs.read().items()}
        return self.write(f"all {value}", feeds)

    def write(self, label: str, feeds: Arrays) -> Inputs:
        return write_inputs(self._workspace.scratch, label, feeds)

    def _dataset(self, side: Side, case: Case) -> Dataset | None:
        """A download is asked for once, so that both sides have one version of it."""
        source, workspace = case.entry.dataset, self._workspace
        if isinstance(source, FileSource):
            return Dataset(_locate(side, case, source.path), source.path)
        if isinstance(source, CommandDataset):
            path = self._builder.write_dataset(side, case.entry, source)
            return Dataset(path, f"that `{shlex.join(source.command)}` wrote")
        folder, tokens, note = side.checkout.folder, workspace.tokens, workspace.progress.note
        return self._once(
            source, lambda: open_dataset(case.entry, folder, tokens=tokens, on_progress=note)
        )

    def _build(self, side: Side, case: Case) -> tuple[Side, Case]:
        """The side after its `setup`, and the case with a full path for each of its files."""
        built = self._builder.set_up(side, case.entry)
        source = case.entry.source
        if isinstance(source, CommandSource):
            source = FileSource(str(self._builder.write_model(built, case, source)))
        elif isinstance(source, FileSource):
            source = FileSource(str(_locate_model(built, case, source.path)))
        inputs = {
            name: spec.model_copy(update={"file": str(_locate(built, case, spec.file))})
            for name, spec in case.entry.inputs.items()
            if spec.file
        }
        files = {"source": source, "inputs": case.entry.inputs | inputs}
        return built, replace(case, entry=case.entry.model_copy(update=files))

    def _reference(self, side: Side, case: Case) -> ModelFile | None:
        entry = case.entry.reference_entry
        return self._model(*self._build(side, replace(case, entry=entry))) if entry else None

    def _onnx_model(
        self, side: Side, case: Case, file: Path | None, reference: ModelFile | None
    ) -> ModelFile:
        """A program's own file may be of any format, if a `reference` stands for it."""
        if reference and not (file and _is_onnx(file)):
            return replace(reference, stands_for=file)
        if file is None:
            raise UsageError("the command needs inputs, but its entry has no `source`; add one")
        return replace(self._model(side, case), stands_for=file)

    def _fetch(self, side: Side, case: Case) -> Path:
        """A source that can move is asked once, so that all of a run has one version of it."""
        source = case.entry.source
        if moving_address(case.entry) is None:
            return self._fetch_now(side, case)
        if source not in self._downloads:
            path = self._fetch_now(side, case)
            self._downloads[source] = ModelFile(path, file_sha256(path))
        return self._downloads[source].path

    def _fetch_now(self, side: Side, case: Case) -> Path:
        return fetch_model(
            case.entry,
            side.checkout.folder,
            checkout=side.checkout.find_above("bot/perfgate"),
            env=own_environ(side, self._workspace, self._workspace.worker_environ),
            tokens=self._workspace.tokens,
            on_progress=self._workspace.progress.note,
        )

    def _model(self, side: Side, case: Case) -> ModelFile:
        source, path = self._files(side, case)
        return ModelFile(path, self._once(path, lambda: model_digest(path)), source)

    def _files(self, side: Side, case: Case) -> tuple[Path, Path]:
        """The model as its source has it, and as ONNX."""

        def fetch() -> tuple[Path, Path]:
            source = self._fetch(side, case)
            return source, self._builder.as_onnx(side, case.entry, source)

        return self._once((case.entry.source, case.entry.sha256, side.checkout.folder), fetch)


def _is_onnx(file: Path) -> bool:
    try:
        read_model(file)
    except UsageError:
        return False
    return True


def model_origin(side: Side, case: Case) -> ModelOrigin | None:
    """What ties the model to the side's commit; None where the question does not arise."""
    source = case.entry.source
    if isinstance(source, FileSource) and side.checkout.tracks(source.path):
        return ModelOrigin.TRACKED
    if source is None or (isinstance(source, UrlSource) and not case.entry.sha256):
        return None
    if case.entry.sha256 or not isinstance(source, FileSource):
        return ModelOrigin.PINNED
    if case.entry.setup:
        return ModelOrigin.PINNED  # the side makes it; `_locate_model` holds the base to that
    return None if side.revision.commit is None else ModelOrigin.UNPINNED


def _locate(side: Side, case: Case, path: str) -> Path:
    """A file that the zoo names. One that the side's `setup` wrote is the side's own."""
    if submodule := side.checkout.empty_submodule(path):
        fix = "run `git submodule update --init --recursive`, and `git fetch` inside it"
        cause = f"{path} is in the submodule {submodule}, whose commit was never fetched"
        raise UsageError(f"{cause}; {fix}")
    own = side.checkout.folder / path
    return own if case.entry.setup and own.exists() else side.locate(path)


def _locate_model(side: Side, case: Case, path: str) -> Path:
    file, entry = _locate(side, case, path), case.entry
    is_own = file.is_relative_to(side.checkout.root) or side.checkout is side.working_tree
    if entry.setup and side.role is Role.BASE and not (is_own or entry.sha256):
        fix = "commit it, or set its sha256"
        raise UsageError(f"git does not track {path}, and `setup` did not write it; {fix}")
    return file
