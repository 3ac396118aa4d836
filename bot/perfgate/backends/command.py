"""Runs the user's own benchmark program, for the time that it prints or the outputs it writes."""

import json
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from perfgate.backends.parsers import Reading, find_failed_line, parse_output
from perfgate.records import Observation
from perfgate.sides.own_code import as_own
from perfgate.sides.subjects import CommandSubject, Inputs
from perfgate.system.arrays import Arrays, read_arrays
from perfgate.system.channel import thread_environ
from perfgate.system.failure import SideError, blaming
from perfgate.system.programs import Printed, run_program
from perfgate.system.workspace import Workspace
from perfgate.zoo.model_file import read_model
from perfgate.zoo.placeholders import SHAPE_OF, fill_placeholders, placeholders_in
from perfgate.zoo.spelling import suggest


def call_command(subject: CommandSubject, workspace: Workspace) -> Observation:
    return Observation(latencies_ms=(read_command(subject, workspace).latency_ms,))


def read_command(subject: CommandSubject, workspace: Workspace, *, weigh: bool = False) -> Reading:
    """One call, with its peak memory if `weigh`. Raises SideError if it gives no usable time."""
    with blaming(subject.side.role):
        printed = _run(subject, workspace, subject.fed.inputs if subject.fed else None, weigh=weigh)
        try:
            parser, batch = subject.backend.parser, subject.case.batch
            reading = parse_output(parser, printed.stdout, printed.stderr, batch)
            return replace(reading, peak_bytes=printed.peak_bytes)
        except ValueError as error:
            raise SideError(str(error), log=printed.log) from error


def command_outputs(
    subject: CommandSubject, workspace: Workspace, inputs: Inputs | None = None
) -> Arrays:
    """What one call writes to {outputs}, for `inputs` or else its own. Raises SideError."""
    assert subject.fed is not None, "a command with {outputs} has {inputs}"
    with blaming(subject.side.role):
        printed = _run(subject, workspace, inputs or subject.fed.inputs)
    return written_outputs(subject, workspace, printed.log)


def written_outputs(subject: CommandSubject, workspace: Workspace, log: str = "") -> Arrays:
    """What the latest call wrote to {outputs}. Raises SideError."""
    assert subject.fed is not None, "a command with {outputs} has {inputs}"
    with blaming(subject.side.role):
        try:
            outputs = read_npz(_outputs_file(subject, workspace))
        except FileNotFoundError:
            cause = "the command wrote no outputs; have it write to the path in {outputs}"
            raise SideError(cause, log=log) from None
        except ValueError as error:
            cause = f"the command's outputs cannot be read ({error}); write them with numpy.savez"
            raise SideError(cause, log=log) from error
    # These are the names that numpy.savez gives to arrays that are passed in order.
    if list(outputs) == [f"arr_{place}" for place in range(len(outputs))]:
        names = (output.name for output in read_model(subject.fed.model.path).graph.output)
        return dict(zip(names, outputs.values(), strict=False))
    return outputs


def _run(
    subject: CommandSubject, workspace: Workspace, inputs: Inputs | None, *, weigh: bool = False
) -> Printed:
    case, entry = subject.case, subject.case.entry
    if subject.model is None and subject.backend.uses("model"):
        raise SideError("the command uses {model}, but its entry has no `source`; add one")
    outputs = _outputs_file(subject, workspace)
    outputs.unlink(missing_ok=True)
    values = {
        **case.dims,
        **{f"options.{name}": _as_argument(value) for name, value in entry.options.items()},
        **_shape_values(subject, inputs),
        "options": json.dumps(entry.options),
        "threads": entry.threads,
        "model": subject.model,
        "batch": case.batch,
        "precision": case.precision,
        "python": subject.python or sys.executable,
        "inputs": _as_npz(inputs) if inputs and subject.backend.uses("inputs") else None,
        "outputs": outputs,
    }
    side = subject.side
    environ = {**workspace.environ, **thread_environ(entry.threads), **entry.env}
    with as_own(side, subject.backend.command, environ, workspace) as (argv, own):
        return run_program(
            fill_placeholders(argv, values),
            noun="the command",
            folder=side.checkout.folder,
            environ=own,
            timeout_s=entry.timeout,
            peak_file=workspace.scratch / "peak" if weigh else None,
            find_failure=find_failed_line,
        )


def _as_argument(option: object) -> str:
    return option if isinstance(option, str) else json.dumps(option)


def _shape_values(subject: CommandSubject, inputs: Inputs | None) -> dict[str, str]:
    """All shapes as trtexec takes them, and each one as benchmark_app does between brackets."""
    shapes = {each.name: list(map(str, each.shape)) for each in (inputs.shapes if inputs else ())}
    for placeholder in sorted(placeholders_in(subject.backend.command)):
        if (name := placeholder.removeprefix(SHAPE_OF)) not in (placeholder, *shapes):
            cause = f"the command uses {{{placeholder}}}, but the model has no such input"
            raise SideError(f"{cause}; {suggest(name, shapes)}")
    return {
        "shapes": ",".join(f"{name}:{'x'.join(shape)}" for name, shape in shapes.items()),
        **{SHAPE_OF + name: ",".join(shape) for name, shape in shapes.items()},
    }


def _outputs_file(subject: CommandSubject, workspace: Workspace) -> Path:
    return workspace.scratch / f"{subject.side.role}-outputs.npz"


def _as_npz(inputs: Inputs) -> Path:
    """Written by hand, since numpy.savez would take an input named `file` for its own argument."""
    path = inputs.path.with_suffix(".npz")
    if not path.exists():
        with zipfile.ZipFile(path, "w") as archive:
            for name, array in read_arrays(inputs.path).items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    np.lib.format.write_array(file, array, allow_pickle=False)
    return path


def read_npz(path: Path) -> Arrays:
    """Raises FileNotFoundError, or else ValueError for a file that cannot be read."""
    arrays = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                with archive.open(name) as file:
                    array = np.lib.format.read_array(file, allow_pickle=False)
                arrays[name.removesuffix(".npy")] = array
    except FileNotFoundError:
        raise
    except Exception as error:  # damage raises a dozen kinds, a tokenizer's among them
        raise ValueError(str(error)) from error
    return arrays
