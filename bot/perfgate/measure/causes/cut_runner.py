"""Runs cuts of one model on head, on the base and on the reference, and compares the results."""

import time
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import onnx

from perfgate.backends.launch import Launch
from perfgate.backends.plans import CompiledPlan
from perfgate.backends.protocol import Backend
from perfgate.backends.start import start_backend
from perfgate.judge import compare_outputs
from perfgate.judge.limits import is_no_worse, is_violation
from perfgate.measure.causes.onnx_cuts import Cut
from perfgate.records import OutputError, Rules
from perfgate.sides.subjects import Inputs, Subject, shapes_of
from perfgate.system.arrays import Arrays, read_arrays, write_arrays
from perfgate.system.channel import Channel
from perfgate.system.environment import usable_cores
from perfgate.system.workspace import Workspace
from perfgate.zoo import Precision

_LARGEST_FP16 = float(np.finfo(np.float16).max)


@dataclass(frozen=True, kw_only=True)
class Wrong:
    """A cut that head gets wrong: its first wrong output, the reference's values, head's plan."""

    cut: Cut
    error: OutputError
    expected: Arrays
    plan: CompiledPlan | None


class CutRunner:
    """Methods raise SideError if a runtime breaks, and TimeoutError after `limit_s`.

    The `control` is a side that gets the whole model right. An error that it shares is one of
    the precision, as where 16 bits cannot hold an inner value that no output feels.
    """

    def __init__(
        self,
        head: Subject,
        control: Subject | None,
        rules: Rules,
        workspace: Workspace,
        *,
        folder: Path,
        limit_s: float,
    ) -> None:
        self._rules, self._precision = rules, head.case.precision
        self._model, self._feeds = folder / "cut.onnx", folder / "cut-inputs.npz"
        self._results = folder / "cut-outputs.npz"
        self._limit_s, self._deadline = limit_s, time.monotonic() + limit_s
        with ExitStack() as stack:

            def start(subject: Subject) -> Backend:
                launch = Launch(subject, workspace, timeout_s=limit_s)
                return stack.enter_context(closing(start_backend(launch)))

            self._head, self._control = start(head), control and start(control)
            channel = Channel(cwd=folder, environ=workspace.worker_environ, timeout_s=limit_s)
            self._reference = stack.enter_context(channel)
            self._workers = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._workers.close()

    def reference(self, cut: Cut) -> Arrays:
        if time.monotonic() > self._deadline:
            raise TimeoutError(f"the search took over {self._limit_s:.0f} s")
        onnx.save_model(cut.model, self._model)
        write_arrays(self._feeds, cut.feeds)
        files = [(str(self._feeds), str(self._results), False)]
        threads = usable_cores()
        self._reference.call(
            "write_references", model=str(self._model), threads=threads, files=files
        )
        return read_arrays(self._results)

    def find_wrong(self, cut: Cut, final: Iterable[str]) -> Wrong | None:
        """`final` names the whole model's outputs, which are judged exactly as they were."""
        expected, final = self.reference(cut), set(final)
        inputs = Inputs(label="a cut", path=self._feeds, sha256="", shapes=shapes_of(cut.feeds))
        actual, plan = self._head.run_other(self._model, inputs)
        errors = [e for e in self._errors(actual, expected, final) if is_violation(e, self._rules)]
        if errors and self._control:
            control, _ = self._control.run_other(self._model, inputs)
            shared = self._errors(control, expected, final)
            errors = [error for error in errors if not is_no_worse(error, shared, self._rules)]
        return Wrong(cut=cut, error=errors[0], expected=expected, plan=plan) if errors else None

    def _errors(self, actual: Arrays, expected: Arrays, final: set[str]) -> tuple[OutputError, ...]:
        def fair(values: Arrays) -> Arrays:
            return {name: x if name in final else self._inner(x) for name, x in values.items()}

        return compare_outputs(fair(actual), fair(expected), self._rules)

    def _inner(self, value: np.ndarray) -> np.ndarray:
        """An inner value without the differences that a correct engine has from the reference."""
        if value.dtype in (np.int8, np.uint8):
            return value.astype(np.float32)  # a quantised value may round the other way
        if self._precision is Precision.FP16 and value.dtype == np.float32:
            # Masks of -3.4e38 saturate.
            return np.where(np.isinf(value), value, value.clip(-_LARGEST_FP16, _LARGEST_FP16))
        return value
