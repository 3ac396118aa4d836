"""Recognises TensorFlow's formats, and gives the command that turns one into ONNX."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

SAVED_MODEL = "saved_model.pb"

# A GraphDef opens with its first node, where an ONNX model opens with its IR version, 0x08.
_GRAPHDEF_FIRST_BYTE = b"\x0a"
_CONVERTER = Path(__file__).with_name("tensorflow_converter.py")


class Format(StrEnum):
    """Named as tf2onnx's flags are."""

    GRAPHDEF = "graphdef"
    SAVED_MODEL = "saved-model"
    KERAS = "keras"
    TFLITE = "tflite"


_BY_SUFFIX = {".tflite": Format.TFLITE} | dict.fromkeys((".h5", ".hdf5", ".keras"), Format.KERAS)


@dataclass(frozen=True)
class TensorFlowModel:
    """`path` is a folder for a SavedModel."""

    format: Format
    path: Path

    @property
    def files(self) -> list[Path]:
        if self.format is not Format.SAVED_MODEL:
            return [self.path]
        inner = (file for name in ("assets", "variables") for file in self.path.glob(f"{name}/*"))
        return [self.path / SAVED_MODEL, *sorted(filter(Path.is_file, inner))]

    def command(self, python: str, output: Path) -> list[str]:
        return [python, "-c", converter_code(), self.format, str(self.path), str(output)]


def converter_code() -> str:
    return _CONVERTER.read_text("utf-8")


def find_tensorflow_model(path: Path) -> TensorFlowModel | None:
    """None for anything else, or for a file that cannot be read."""
    folder = path.parent if path.name == SAVED_MODEL else path
    try:
        if (folder / SAVED_MODEL).is_file():
            return TensorFlowModel(Format.SAVED_MODEL, folder)
        with path.open("rb") as file:
            start = file.read(len(_GRAPHDEF_FIRST_BYTE))
    except OSError:
        return None
    suffix = path.suffix.lower()
    if suffix == ".pb" and start == _GRAPHDEF_FIRST_BYTE:
        return TensorFlowModel(Format.GRAPHDEF, path)
    return TensorFlowModel(_BY_SUFFIX[suffix], path) if suffix in _BY_SUFFIX else None
