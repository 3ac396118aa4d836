"""What a case is, and how it becomes an ONNX file with inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from benchmarks.cliffs.files import Feeds
from perfgate_engine.ir.types import Array


@dataclass(frozen=True)
class Exported:
    """A torch network with seeded weights. It is its own peer."""

    field: str
    build: Callable[[], tuple[Any, Sequence[Any]]]
    """Gives the module and its inputs."""

    def write(self, path: Path) -> Feeds:
        module, inputs = self.build()
        feeds = {f"x{number}": x.numpy() for number, x in enumerate(inputs)}
        program = torch.onnx.export(
            module, tuple(inputs), input_names=list(feeds), opset_version=20, verbose=False
        )
        program.save(path, external_data=False)
        return feeds


@dataclass(frozen=True)
class Packaged:
    """A trained model that ships in a package on PyPI. It has no peer."""

    field: str
    package: str
    file: str
    input: str
    sample: Callable[[], Array]

    def write(self, path: Path) -> Feeds:
        path.write_bytes(metadata.distribution(self.package).locate_file(self.file).read_bytes())
        return {self.input: self.sample()}


Case = Exported | Packaged
