"""The user's own benchmark program as a backend: one call is one observation."""

import json
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from perfgate.backends.launch import Launch
from perfgate.backends.parsers import Reading, find_failed_line, parse_output
from perfgate.backends.protocol import About, Code
from perfgate.sides.own_code import as_own
from perfgate.sides.subjects import Inputs, ModelFile
from perfgate.system.arrays import Arrays, read_arrays
from perfgate.system.failure import SideError, blaming
from perfgate.system.programs import Printed, run_program
from perfgate.zoo import CommandSpec
from perfgate.zoo.model_file import read_model
from perfgate.zoo.placeholders import SHAPE_OF, fill_placeholders, placeholders_in
from perfgate.zoo.spelling import suggest


class CommandBackend:
    """A `Backend` that holds nothing between calls."""

    resident = None

    def __init__(self, launch: Launch) -> None:
        spec, scratch = launch.subject.backend, launch.workspace.scratch
        assert isinstance(spec, CommandSpec)
        self.subject, self.role = launch.subject, launch.subject.role
        self.about = About.said(launch.subject.version)
        self._launch, self._spec = launch, spec
        self._inputs_file = scratch / f"{self.role}-inputs.npz"
        self._outputs_file = scratch / f"{self.role}-outputs.npz"

    def time_once(self, *, weigh: bool = False) -> Reading:
        subject, spec = self.subject, self._spec
        with blaming(self.role):
            printed = self._run(spec.command, subject.model, subject.inputs, weigh=weigh)
            try:
                reading = parse_output(
                    spec.parser, printed.stdout, printed.stderr, subject.case.batch
                )
            except ValueError as error:
                raise SideError(str(error), log=printed.log) from error
        self.about = About.said(subject.version or reading.version)
        return replace(reading, peak_bytes=printed.peak_bytes)

    def timed_outputs(self) -> Arrays | None:
        if "outputs" not in placeholders_in(self._spec.command):
            return None
        with blaming(self.role):
            return self._written(self.subject.model)

    def outputs(self, inputs: Inputs | None = None) -> Arrays:
        return self._outputs(self.subject.model, inputs or self.subject.inputs)

    def run_other(self, model: Path, inputs: Inputs) -> tuple[Arrays, None]:
        return self._outputs(ModelFile(model, sha256=""), inputs), None

    def code(self) -> Code:
        """Nothing shows what a command runs."""
        return Code(is_whole=False)

    def close(self) -> None:
        """Each call has ended by itself."""

    def _outputs(self, model: ModelFile, inputs: Inputs) -> Arrays:
        with blaming(self.role):
            return self._written(model, self._run(self._spec.outputs_program, model, inputs).log)

    def _written(self, model: ModelFile, log: str = "") -> Arrays:
        try:
            outputs = read_arrays(self._outputs_file)
        except FileNotFoundError:
            cause = "the command wrote no outputs; have it write to the path in {outputs}"
            raise SideError(cause, log=log) from None
        except (OSError, ValueError) as error:
            cause = f"the command's outputs cannot be read ({error}); write them with numpy.savez"
            raise SideError(cause, log=log) from error
        # These are the names that numpy.savez gives to arrays that are passed in order.
        if list(outputs) == [f"arr_{place}" for place in range(len(outputs))]:
            names = (output.name for output in read_model(model.path).graph.output)
            return dict(zip(names, outputs.values(), strict=False))
        return outputs

    def _run(
        self, command: Sequence[str], model: ModelFile, inputs: Inputs, *, weigh: bool = False
    ) -> Printed:
        subject, workspace = self.subject, self._launch.workspace
        case, entry, used = subject.case, subject.case.entry, placeholders_in(command)
        if "model" in used and entry.source is None:
            raise SideError("the command uses {model}, but its entry has no `source`; add one")
        self._outputs_file.unlink(missing_ok=True)
        if "inputs" in used:
            # The other side and the reference read the original.
            shutil.copyfile(inputs.path, self._inputs_file)
        values = {
            **case.dims,
            **{f"options.{name}": _as_argument(value) for name, value in entry.options.items()},
            **_shape_values(used, inputs),
            "options": json.dumps(entry.options),
            "threads": case.threads,
            "model": model.loaded,
            "batch": case.batch,
            "precision": case.precision,
            "python": subject.python or sys.executable,
            "inputs": self._inputs_file,
            "outputs": self._outputs_file,
        }
        environ = {**workspace.environ, **self._launch.variables}
        with as_own(subject.side, command, environ, workspace) as (argv, own):
            return run_program(
                fill_placeholders(argv, values),
                noun="the command",
                folder=subject.side.checkout.folder,
                environ=own,
                timeout_s=self._launch.limit_s,
                peak_file=workspace.scratch / "peak" if weigh else None,
                find_failure=find_failed_line,
            )


def _as_argument(option: object) -> str:
    return option if isinstance(option, str) else json.dumps(option)


def _shape_values(used: set[str], inputs: Inputs) -> dict[str, str]:
    """All shapes as trtexec takes them, and each one as benchmark_app does between brackets."""
    shapes = {each.name: list(map(str, each.shape)) for each in inputs.shapes}
    for placeholder in sorted(used):
        if (name := placeholder.removeprefix(SHAPE_OF)) not in (placeholder, *shapes):
            cause = f"the command uses {{{placeholder}}}, but the model has no such input"
            raise SideError(f"{cause}; {suggest(name, shapes)}")
    return {
        "shapes": ",".join(f"{name}:{'x'.join(shape)}" for name, shape in shapes.items()),
        **{SHAPE_OF + name: ",".join(shape) for name, shape in shapes.items()},
    }
