"""What a case is, and how it becomes an ONNX file with inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from perfgate_engine.ir.types import Array, Shape

Feeds = dict[str, Array]


@dataclass(frozen=True)
class Exported:
    """A torch network with seeded weights. It is its own peer."""

    field: str
    build: Callable[[], tuple[Any, Sequence[Any]]]
    """Gives the module and its inputs."""

    def prepare(self, path: Path) -> tuple[Path, Feeds, Any]:
        """The file, its inputs and the module. A file that is at `path` already is kept."""
        import torch

        module, inputs = self.build()
        feeds = {f"x{number}": x.numpy() for number, x in enumerate(inputs)}
        if not path.exists():
            program = torch.onnx.export(
                module, tuple(inputs), input_names=list(feeds), opset_version=20, verbose=False
            )
            program.save(unfinished := path.with_suffix(".part.onnx"), external_data=False)
            unfinished.rename(path)
        return path, feeds, module


@dataclass(frozen=True)
class Packaged:
    """A trained model that ships in a package on PyPI. It has no peer."""

    field: str
    package: str
    file: str
    input: str
    shape: Shape
    dtype: str = "float32"
    span: tuple[float, float] = (-1, 1)

    def prepare(self, path: Path) -> tuple[Path, Feeds, None]:
        found = Path(str(metadata.distribution(self.package).locate_file(self.file)))
        x = np.random.default_rng(0).uniform(*self.span, self.shape).astype(self.dtype)
        return found, {self.input: x}, None


Case = Exported | Packaged
