"""Runs the zoo's own metrics, once a side, with the base's command and the base's script."""

import json
import math
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from perfgate.records import MetricValue, Role
from perfgate.sides.own_code import as_own
from perfgate.sides.sides import Side
from perfgate.sides.subjects import Subject
from perfgate.system.digests import digest_values, file_sha256
from perfgate.system.failure import SideError
from perfgate.system.programs import run_program
from perfgate.system.workspace import Workspace
from perfgate.text import format_names
from perfgate.zoo.metrics import Metric
from perfgate.zoo.placeholders import fill_placeholders, placeholders_in

_SCRIPTS = (".py", ".sh")
_NO_PART_OF_A_METRIC = (".md", ".onnx", ".onnx.data", ".onnx_data")


def command_metrics(
    subjects: Mapping[Role, Subject], workspace: Workspace
) -> tuple[dict[Role, list[MetricValue]], list[str]]:
    """The values of the sides that work, and notes on how the change may edit them."""
    owners = {
        name: (subjects[role], metric)
        for role in (Role.HEAD, Role.BASE)
        if role in subjects
        for name, metric in subjects[role].case.entry.metrics.items()
    }
    commands = {name: (owner, metric) for name, (owner, metric) in owners.items() if metric.command}
    values = {
        role: [_measure(name, *own, subject, workspace) for name, own in commands.items()]
        for role, subject in subjects.items()
    }
    notes = [
        f"This change edits {file}, which computes {name}. The base's was used on both sides; "
        "the new one counts once it is merged."
        for name, (owner, metric) in commands.items()
        for file in _shared_files(metric, owner.side)
        if owner.role is Role.BASE and _is_edited(file, owner.side)
    ]
    for name, (owner, metric) in commands.items():
        if edits := _edits_in_reach(metric, owner, subjects[Role.HEAD]):
            values[Role.HEAD] = [
                replace(each, may_be_edited=True) if each.name == name else each
                for each in values[Role.HEAD]
            ]
            notes.append(
                f"The command of {name} may read {format_names(edits, 3)}, which this change "
                "edits, so it cannot make the changed model green. Pass it {model} in the zoo, "
                "and it runs among the base's files."
            )
    return values, notes


def _measure(
    name: str, owner: Subject, metric: Metric, subject: Subject, workspace: Workspace
) -> MetricValue:
    """`owner` has the zoo that the command is from, and `subject` the model."""
    assert metric.command is not None
    case, files = subject.case, _shared_files(metric, owner.side)
    values = {
        **case.dims,
        "model": subject.model.loaded,
        "batch": case.batch,
        "precision": case.precision,
        "python": subject.python or sys.executable,
        "folder": subject.side.checkout.folder,
    }
    # A command that is not told where the side is can only find it by standing in it.
    place = owner if _names_the_side(metric) else subject
    folder = place.side.checkout.folder
    digests = {file: file_sha256(owner.side.checkout.folder / file) for file in files}
    result = MetricValue(name=name, basis=digest_values(metric.definition, digests)[:12])
    key = digest_values(
        fill_placeholders(metric.command, values), str(folder), digests, place.case.entry.env
    )
    kept = workspace.scratch / f"metric-{key}.json"
    if not kept.exists():
        workspace.progress.note(f"Computing {name} for the {subject.side.role} of {case.id}")
        environ = {**workspace.environ, **place.case.entry.env}
        try:
            with as_own(place.side, metric.command, environ, workspace) as (argv, own):
                argv = [str(owner.side.checkout.folder / x) if x in files else x for x in argv]
                printed = run_program(
                    fill_placeholders(argv, values),
                    noun="its command",
                    folder=folder,
                    environ=own,
                    timeout_s=owner.case.entry.setup_timeout,
                )
            kept.write_text(json.dumps([_read_value(printed.stdout), None]))
        except SideError as error:
            kept.write_text(json.dumps([None, error.failure.cause]))
    value, problem = json.loads(kept.read_text())
    return replace(result, value=value, problem=problem)


def _read_value(stdout: str) -> float:
    last = stdout.strip().rpartition("\n")[2]
    try:
        value = json.loads(last)["value"]
        if type(value) in (int, float) and math.isfinite(value):
            return float(value)
    except (ValueError, LookupError, TypeError, OverflowError):
        pass
    found = f"its command's last line is {last[:80]!r}"
    raise SideError(f'{found}; print one with a finite number, such as {{"value": 0.761}}')


def _edits_in_reach(metric: Metric, owner: Subject, head: Subject) -> list[str]:
    """What a change edits beside its model, if the base's command runs among head's files."""
    if _names_the_side(metric) or owner.model.sha256 == head.model.sha256:
        return []
    checkout = head.side.checkout
    spared = [checkout.folder / file for file in _shared_files(metric, owner.side)]
    spared.append(head.model.source or head.model.path)
    return sorted(
        name
        for name in head.side.changed
        if not name.endswith(_NO_PART_OF_A_METRIC) and checkout.root / name not in spared
    )


def _names_the_side(metric: Metric) -> bool:
    return not placeholders_in(metric.command or ()).isdisjoint({"model", "folder"})


def _shared_files(metric: Metric, side: Side) -> Sequence[str]:
    """The arguments that name a file which both sides get from `side`."""
    command = metric.command or ()

    def is_shared(argument: str) -> bool:
        file = side.checkout.folder / argument
        is_script = argument.endswith(_SCRIPTS) or argument == command[0]
        is_tracked = os.path.isfile(file) and side.checkout.tracks(argument)  # noqa: PTH113
        return is_tracked and (is_script or _names_the_side(metric))

    return list(filter(is_shared, command))


def _is_edited(file: str, side: Side) -> bool:
    path: Path = (side.checkout.folder / file).resolve()
    return path.relative_to(side.checkout.root).as_posix() in side.changed
