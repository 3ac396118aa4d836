"""The program that runs guessed entries on ONNX Runtime, and looks for sizes that work.

A try changes one size, or an input's equal sizes together, as an image's height and width. A try
that fails in a new way has got past something, so the search goes on from there first.
"""

import math
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime

from perfgate.errors import UsageError
from perfgate.scaffold.fitting import FIT, GUESSES, TIMEOUT_S, Fit
from perfgate.scaffold.guesses import Guess
from perfgate.zoo import Entry, input_shapes, make_inputs
from perfgate.zoo.cases import expand_cases
from perfgate.zoo.model_file import read_model
from perfgate.zoo.shapes import UNNAMED, ModelInput, declared_inputs

# The sizes of images, audio frames, texts and states that published models ask for.
_USUAL_SIZES = (224, 256, 512, 48, 64, 32, 28, 96, 112, 299, 320, 384, 416, 640, 1024, 16000)
# These come last, since a size of 1 also fits wherever it is broadcast.
_SMALL_SIZES = (3, 1)
# An error names the size that a node wanted, which the strides before it have divided.
_STRIDES = (1, 2, 4, 8, 16, 32)
_MAX_ELEMENTS = 1 << 22
_SEARCH_S = 60
_ONLY_FATAL = 4
_SOURCE_LINE = re.compile(r"\S+\.(?:cc|cpp|h):\d+ .*?\)(?: const)?(?: \[with [^]]*\])? ")
_NUMBER = re.compile(r"(?<![\w./])-?\d+(?![\w/])")

# A named dimension, or an input's name with an axis.
Axis = str | tuple[str, int]
# Gives the error of a run, or None.
Run = Callable[[Entry], str | None]


def fit(path: Path, guesses: Sequence[Guess]) -> Fit:
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level, settings.intra_op_num_threads = _ONLY_FATAL, 1
    try:
        session = onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])
    except Exception as error:  # it has a class for each status, and they share no base
        return Fit(problem=f"ONNX Runtime cannot load it ({_plain(error)})")
    inputs, run = declared_inputs(read_model(path)), partial(_run, session, path)
    found = [_search(guess, inputs, path, run) for guess in guesses]
    if entries := tuple(each for each in found if isinstance(each, Entry)):
        return Fit(entries)
    return Fit(problem=f"it ran with none of the inputs that were tried ({found[0]})")


def _run(session: Any, path: Path, entry: Entry) -> str | None:
    try:
        session.run(None, make_inputs(expand_cases(entry)[0], path, Path()))
    except Exception as error:
        return _plain(error)
    return None


def _plain(error: Exception) -> str:
    text = _SOURCE_LINE.sub("", " ".join(str(error).split()))
    return re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", text)


def _search(guess: Guess, inputs: Sequence[ModelInput], path: Path, run: Run) -> Entry | str:
    """An entry that runs, or else the guess's own error."""
    if (first := run(guess.entry)) is None:
        return guess.entry
    seen, deadline = {_NUMBER.sub("", first)}, time.monotonic() + _SEARCH_S
    leads = [(guess.entry, first)]
    while leads:
        start, hint = leads.pop()
        for entry in _neighbours(start, guess.tied, inputs, hint):
            if time.monotonic() > deadline:
                return first
            if not _is_small(entry, path):
                continue
            if (error := run(entry)) is None:
                return entry
            if (kind := _NUMBER.sub("", error)) not in seen:
                seen.add(kind)
                leads.append((entry, error))
    return first


def _neighbours(
    entry: Entry, tied: frozenset[str], inputs: Sequence[ModelInput], error: str
) -> Iterator[Entry]:
    groups: dict[tuple[Axis, ...], None] = {}
    for each in inputs:
        sizes = {axis: size for axis, size in _axes(entry, each) if axis and axis not in tied}
        groups |= {tuple(a for a in sizes if sizes[a] == size): None for size in sizes.values()}
        groups |= {(axis,): None for axis in sizes}
    named = dict.fromkeys(int(number) for number in _NUMBER.findall(error) if int(number) > 1)
    hinted = (number * stride for stride in _STRIDES for number in named)
    for size in dict.fromkeys((*_USUAL_SIZES, *hinted, *_SMALL_SIZES)):
        yield from (_resized(entry, inputs, group, size) for group in groups)


def _axes(entry: Entry, model_input: ModelInput) -> Iterator[tuple[Axis | None, object]]:
    """Each axis with its size. One that is fixed, or is the batch, is None."""
    spec = entry.inputs.get(model_input.name)
    shape = spec.shape if spec and spec.shape else ()
    for place, dim in enumerate(model_input.dims or (UNNAMED,) * len(shape)):
        if isinstance(dim, str) and dim in entry.dims:
            yield dim, entry.dims[dim]
        elif shape:
            yield (model_input.name, place) if place and dim == UNNAMED else None, shape[place]


def _resized(entry: Entry, inputs: Sequence[ModelInput], axes: Sequence[Axis], size: int) -> Entry:
    dims = {name: size if name in axes else old for name, old in entry.dims.items()}
    specs = dict(entry.inputs)
    for each in inputs:
        if each.name in specs and specs[each.name].shape:
            shape = tuple(size if axis in axes else old for axis, old in _axes(entry, each))
            specs[each.name] = specs[each.name].model_copy(update={"shape": shape})
    return entry.model_copy(update={"dims": dims, "inputs": specs})


def _is_small(entry: Entry, path: Path) -> bool:
    try:
        shapes = input_shapes(expand_cases(entry)[0], path, Path())
    except UsageError:
        return False
    return max(map(math.prod, shapes.values())) <= _MAX_ELEMENTS


def main(scratch: Path) -> None:
    """Answers for each file in turn, so that the first without an answer is the one to blame."""
    files = GUESSES.validate_json((scratch / "guesses").read_bytes())
    for number, (path, guesses) in enumerate(files.items()):
        signal.alarm(TIMEOUT_S)
        answer = FIT.dump_json(fit(Path(path), guesses), exclude_unset=True)
        (scratch / str(number)).write_bytes(answer)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
