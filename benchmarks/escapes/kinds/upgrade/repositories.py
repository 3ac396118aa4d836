"""A model and its pins, and a mirror with real releases and with patched copies of one."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx
from filelock import FileLock

from benchmarks.escapes.change import Feeds, Repository
from benchmarks.escapes.edits import Edit, copy_in, overriding, write, zoo
from benchmarks.escapes.kinds.models.repositories import APP, PADDED
from benchmarks.escapes.networks import speech, text, vision
from benchmarks.escapes.networks.surgery import MODEL, save
from benchmarks.escapes.planting import CACHE, digest

REQUIREMENTS = "requirements.txt"
RUNTIME = "1.31.0"

_MIRROR = CACHE / f"releases-{sys.implementation.cache_tag}"
_INSTALL = [sys.executable, "install.py"]
_PYTHON = ".venv/bin/python"


def pin(package: str, version: str) -> Edit:
    """Pins a real release, or one that has been patched."""

    def edit(root: Path) -> None:
        _release(f"{package}=={version}", _download)
        others = re.sub(rf"{package}==.*\n", "", (root / REQUIREMENTS).read_text())
        (root / REQUIREMENTS).write_text(f"{others}{package}=={version}\n")

    return edit


def patched(method: str, parameters: str, body: str) -> Edit:
    """Pins a release of ONNX Runtime in which one method of a session has this body."""
    patch = overriding(f"InferenceSession.{method}", parameters, body)
    version = f"{RUNTIME}+{digest(patch.encode())[:8]}"

    def make(_: str, folder: Path) -> None:
        real = _MIRROR / f"onnxruntime=={RUNTIME}"
        shutil.copytree(real, folder, copy_function=os.link)
        top = folder / "onnxruntime/__init__.py"
        source = top.read_text()
        top.unlink()  # It is a hard link to the real release's.
        top.write_text(f"{source}{patch}__version__ = {version!r}\n")

    def edit(root: Path) -> None:
        _release(f"onnxruntime=={version}", make)
        pin("onnxruntime", version)(root)

    return edit


def _release(name: str, make: Callable[[str, Path], None]) -> None:
    with FileLock(_MIRROR / f"{name}.lock"), tempfile.TemporaryDirectory(dir=_MIRROR) as scratch:
        if not (_MIRROR / name).exists():
            make(name, Path(scratch, "release"))
            Path(scratch, "release").rename(_MIRROR / name)


def _download(name: str, folder: Path) -> None:
    options = ["--quiet", "--no-deps", "--only-binary", ":all:", "--target", str(folder)]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, name], check=True)


def _repository(
    name: str,
    network: Callable[[], onnx.ModelProto],
    feeds: Callable[[], list[Feeds]],
    *,
    honours_pins: bool = True,
    **keys: object,
) -> Repository:
    setup = {"setup": [_INSTALL], "python": _PYTHON} if honours_pins else {}
    files = [
        copy_in(Path(__file__).with_name("files"), "install.py"),
        write("mirror.txt", str(_MIRROR)),
        write(REQUIREMENTS, ""),
        pin("numpy", "2.3.4"),
        pin("onnxruntime", RUNTIME),
        save(network),
        write("app.py", APP),
        write(".gitignore", ".venv/\n__pycache__/\n"),
        zoo(
            {"name": "net", "source": MODEL, "backend": "onnxruntime", "batch": 2, **keys}, **setup
        ),
    ]
    return Repository(
        kind="upgrade", name=name, files=files, feeds=feeds, build=[_INSTALL], python=_PYTHON
    )


CLASSIFIER = _repository("classifier", vision.classifier, partial(vision.images, 2))
ENCODER = _repository("encoder", text.encoder, text.sentences, inputs=PADDED)
VOICE = _repository("voice", speech.voice_detector, speech.recordings)
UNHONOURED = _repository("unhonoured", text.encoder, text.sentences, honours_pins=False)
"""Its zoo has no `setup`, so both sides get perfgate's own runtime."""
