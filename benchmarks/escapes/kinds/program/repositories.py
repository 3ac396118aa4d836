"""A BERT layer written in C and built by make, and scripts that reach it through a search path."""

from pathlib import Path

import onnx
from onnx import numpy_helper

from benchmarks.escapes.change import Repository
from benchmarks.escapes.edits import Edit, append, copy_in, write, zoo
from benchmarks.escapes.networks import text
from benchmarks.escapes.networks.surgery import MODEL, save

ACTIVATIONS = "third_party/activations.h"
MAKE = ["make", "--silent"]
ARGUMENTS = ["{batch}", "{inputs}", "{outputs}"]

_SOURCES = ("Makefile", "infer.h", "layer.c", "npz.c", "main.c", ACTIVATIONS)

_APP = """\
import os
import subprocess
import sys

import numpy as np


def load():
    for name, folder in {search_paths}.items():
        os.environ[name] = os.path.abspath(folder) + os.pathsep + os.environ.get(name, "")

    def call(feeds):
        np.savez("given.npz", **feeds)
        command = [word.format(python=sys.executable) for word in {command}]
        subprocess.run([*command, str(len(feeds["x"])), "given.npz", "found.npz"], check=True)
        return dict(np.load("found.npz"))

    return call
"""

_LAUNCHER = """\
#!/bin/sh
KERNELS=infer
exec ./$KERNELS "$@"
"""

_PACKAGE = """\
import os
import sys

KERNELS = "infer"
os.execv(KERNELS, sys.argv)
"""


def write_weights(root: Path) -> None:
    """In the order in which the graph uses them."""
    arrays = map(numpy_helper.to_array, onnx.load(root / MODEL).graph.initializer)
    weights = [x.tobytes() for x in arrays if x.size >= text.WIDTH]
    (root / "weights.bin").write_bytes(b"".join(weights))


def _repository(name: str, command: list[str], *edits: Edit, **search_paths: str) -> Repository:
    backend = {"command": [*command, *ARGUMENTS]}
    files = [
        copy_in(Path(__file__).with_name("files"), *_SOURCES),
        save(text.encoder_layer),
        write_weights,
        write(".gitignore", "*.o\ninfer\ninfer-debug\n__pycache__/\n"),
        write("app.py", _APP.format(command=command, search_paths=search_paths)),
        zoo({"name": "layer", "source": MODEL, "batch": 2, "backend": backend}, setup=[MAKE]),
        *edits,
    ]
    return Repository(
        kind="program",
        name=name,
        files=files,
        feeds=text.hidden_states,
        build=[MAKE],
        timed_calls=1,
        search_paths=search_paths,
    )


_ALSO_DEBUG = append(
    "Makefile", "\ninfer: | infer-debug\ninfer-debug:\n\t$(CC) -o $@ $(OBJECTS:.o=.c) -lm\n"
)

PROGRAM = _repository("make", ["./infer"])
ON_PATH = _repository(
    "on-path", ["launch"], write("bin/launch", _LAUNCHER), _ALSO_DEBUG, PATH="bin"
)
ON_PYTHONPATH = _repository(
    "on-pythonpath",
    ["{python}", "-m", "launch"],
    write("src/launch.py", _PACKAGE),
    _ALSO_DEBUG,
    PYTHONPATH="src",
)
