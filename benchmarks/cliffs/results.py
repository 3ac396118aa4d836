"""What was measured for one case."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import ConfigDict, TypeAdapter, with_config


@dataclass(frozen=True)
class StepResult:
    description: str
    kernel: str
    ms: float
    floor_ms: float


@dataclass(frozen=True)
class Peer:
    name: str
    ms: float
    error: float


@with_config(ConfigDict(ser_json_inf_nan="constants"))
@dataclass(frozen=True)
class Result:
    card: str
    ms: float
    error: float
    """The largest relative L2 distance of an output from ONNX Runtime's in float32."""
    steps: list[StepResult]
    peer: Peer | None

    def save(self, path: Path) -> None:
        """Whole or not at all."""
        path.with_suffix(".part").write_bytes(TypeAdapter(Result).dump_json(self))
        path.with_suffix(".part").replace(path)

    @staticmethod
    def load(path: Path) -> "Result":
        return TypeAdapter(Result).validate_json(path.read_bytes())
