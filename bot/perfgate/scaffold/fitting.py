"""Tries guessed entries in a process of their own, since a model can crash or hang a runtime."""

import signal
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from perfgate.scaffold.guesses import Guess
from perfgate.scratch import scratch_dir
from perfgate.system.process import Child, describe_exit, without_tokens
from perfgate.zoo import Entry

# For one file: its load, and every try.
TIMEOUT_S = 600


@dataclass(frozen=True)
class Fit:
    """The entries that ran, with the sizes that made them run. `problem` says why none did."""

    entries: tuple[Entry, ...] = ()
    problem: str | None = None


GUESSES = TypeAdapter(dict[str, Sequence[Guess]])
FIT = TypeAdapter(Fit)


def fit_guesses(
    guesses: Mapping[str, Sequence[Guess]], folder: Path, environ: Mapping[str, str]
) -> dict[str, Fit]:
    """By the path of each file from `folder`."""
    fits: dict[str, Fit] = {}
    while waiting := {path: each for path, each in guesses.items() if path not in fits}:
        with scratch_dir() as scratch:
            (scratch / "guesses").write_bytes(GUESSES.dump_json(waiting, exclude_unset=True))
            argv = [sys.executable, "-P", "-m", "perfgate.scaffold.size_search", str(scratch)]
            with Child(argv, cwd=folder, environ=without_tokens(environ)) as child:
                status = child.wait(None) or 0
            for number, path in enumerate(waiting):
                if not (answer := scratch / str(number)).exists():
                    fits[path] = Fit(problem=f"ONNX Runtime {_ending(status)} when it was tried")
                    break
                fits[path] = FIT.validate_json(answer.read_bytes())
    return fits


def _ending(status: int) -> str:
    return f"took over {TIMEOUT_S} s" if status == -signal.SIGALRM else describe_exit(status)
