"""What a case keeps in the results folder."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.cliffs.results import Result
from perfgate_engine.ir.types import Array

Feeds = dict[str, Array]


@dataclass(frozen=True)
class Files:
    folder: Path
    name: str

    @property
    def model(self) -> Path:
        return self.folder / f"{self.name}.onnx"

    @property
    def result(self) -> Path:
        return self.folder / f"{self.name}.json"

    @property
    def is_prepared(self) -> bool:
        return self._arrays("outputs").exists()

    def is_finished(self, with_peer: bool) -> bool:
        return self.result.exists() and not (with_peer and Result.load(self.result).peer is None)

    def save_arrays(self, feeds: Feeds, outputs: list[Array]) -> None:
        np.savez(self._arrays("inputs"), **feeds)
        np.savez(self._arrays("part"), *outputs)
        self._arrays("part").rename(self._arrays("outputs"))

    def load_arrays(self) -> tuple[Feeds, list[Array]]:
        return dict(np.load(self._arrays("inputs"))), [*np.load(self._arrays("outputs")).values()]

    def _arrays(self, kind: str) -> Path:
        return self.folder / f"{self.name}.{kind}.npz"
