"""One case on one side, ready to run, with the files of its model and of its inputs."""

import os
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from perfgate.records import InputShape, Role
from perfgate.sides.sides import Side
from perfgate.system.arrays import Arrays, read_arrays, write_arrays
from perfgate.system.digests import file_sha256
from perfgate.zoo import BackendSpec, Case
from perfgate.zoo.checksums import model_bytes


@dataclass(frozen=True)
class ModelFile:
    """An ONNX model. `sha256` also covers its external data.

    `source` is the file that it was converted from.
    `stands_for` is the file that the backend loads instead, such as a TensorRT plan.
    """

    path: Path
    sha256: str
    source: Path | None = field(default=None, compare=False)
    stands_for: Path | None = field(default=None, compare=False)

    @property
    def loaded(self) -> Path:
        return self.stands_for or self.path

    @property
    def is_loaded(self) -> bool:
        return self.loaded == self.path


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """A file of arrays for workers to read. `label` names the set in reports.

    With `runs`, it is a stack of that many batches, and so are its outputs (`system/stacks.py`).
    """

    label: str
    path: Path
    sha256: str
    shapes: tuple[InputShape, ...]
    runs: int = 0

    def read(self) -> Arrays:
        return read_arrays(self.path)


NO_MODEL = ModelFile(Path(os.devnull), sha256="")
NO_INPUTS = Inputs(label="", path=Path(os.devnull), sha256="", shapes=())


@dataclass(frozen=True, kw_only=True)
class Subject:
    """One case on one side, with its files on this machine.

    `side` is the one that was built, where the entry has a `setup`. `reference` is the model whose
    outputs are right, if that is another. A command that takes no inputs is not fed, and perfgate
    does not read its model. `version` is what the backend's `version_command` printed.
    """

    side: Side
    case: Case
    model: ModelFile
    reference: ModelFile | None = None
    inputs: Inputs = NO_INPUTS
    python: Path | None = None
    version: str | None = None

    @property
    def role(self) -> Role:
        return self.side.role

    @property
    def backend(self) -> BackendSpec:
        return self.case.entry.backend

    @property
    def is_fed(self) -> bool:
        return self.inputs is not NO_INPUTS

    @property
    def shipped_bytes(self) -> int | None:
        """The size of the model as its source has it."""
        model = self.model
        file = model.stands_for or model.source or model.path
        return model_bytes(file) if self.case.entry.source else None

    @property
    def reference_bytes(self) -> int | None:
        reference = self.reference
        return model_bytes(reference.source or reference.path) if reference else None

    @property
    def reference_model(self) -> ModelFile:
        return self.reference or self.model


def write_inputs(folder: Path, label: str, feeds: Arrays, runs: int = 0) -> Inputs:
    draft = folder / f"draft-{uuid.uuid4().hex}.npz"
    write_arrays(draft, feeds)
    sha256 = file_sha256(draft)
    path = draft.rename(draft.with_stem(sha256))
    return Inputs(label=label, path=path, sha256=sha256, shapes=shapes_of(feeds), runs=runs)


def shapes_of(feeds: Arrays) -> tuple[InputShape, ...]:
    return tuple(InputShape(name=name, shape=array.shape) for name, array in feeds.items())
