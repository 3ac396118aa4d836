"""Where cases really run, and on which runtime, where that is not what the runner suggests."""

from collections.abc import Iterable, Iterator, Sequence

from perfgate.grouping import names_by
from perfgate.measure.recorder import Recorder
from perfgate.packages import engine_version
from perfgate.records import Environment
from perfgate.system.target import Target
from perfgate.text import format_names
from perfgate.zoo import Case

_NAMES_SHOWN = 5


def common_machine(cases: Iterable[Case]) -> str | None:
    """The device of the whole run, if the backend of every case names the same one."""
    machines = {case.entry.backend.machine for case in cases}
    return machines.pop() if len(machines) == 1 else None


def placement_notes(
    recorders: Sequence[Recorder], target: Target, environment: Environment
) -> list[str]:
    """A sentence for each device or runtime that the runner's own facts do not show."""
    models = names_by(
        (phrase, recorder.record.model)
        for recorder in recorders
        for phrase in _placement(recorder, target, environment)
    )
    return [f"{phrase}: {format_names(names, _NAMES_SHOWN)}." for phrase, names in models.items()]


def _placement(recorder: Recorder, target: Target, environment: Environment) -> Iterator[str]:
    base, head, entry = recorder.record.base, recorder.record.head, recorder.case.entry
    if head is None:
        return
    if head.device and head.device != environment.device:
        yield f"Run on {head.device}"
    if target is Target.CUDA and (reason := entry.backend.ignores_gpu(entry.options)):
        yield f"Run on this runner's CPU, not on its GPU, since {reason}"
    shown = {f"{library.name} {library.version}" for library in environment.libraries}
    shown.add(engine_version())
    if base and base.runtime and head.runtime and base.runtime != head.runtime:
        yield f"Run with {head.runtime} on head, and with {base.runtime} on the base"
    elif head.runtime and (entry.python or head.runtime not in shown):
        yield f"Run with {head.runtime}"
