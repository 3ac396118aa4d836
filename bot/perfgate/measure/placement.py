"""Where cases really run, and on which runtime, where that is not what the runner suggests."""

from collections import defaultdict
from collections.abc import Sequence

from perfgate.backends.worker.providers import is_cpu
from perfgate.records import CaseRun
from perfgate.system.target import Target
from perfgate.text import format_names
from perfgate.zoo import BuiltinBackend, CommandBackend, Entry

_NAMES_SHOWN = 5


def named_device(entry: Entry) -> str | None:
    """The device that a command names, or ONNX Runtime's provider unless that is the CPU."""
    if isinstance(entry.backend, CommandBackend):
        return entry.backend.device
    provider = entry.options.get("provider")
    is_elsewhere = entry.backend is BuiltinBackend.ONNXRUNTIME and not is_cpu(provider)
    return str(provider) if is_elsewhere else None


def common_device(cases: Sequence[CaseRun]) -> str | None:
    """The device of the whole run, if every case is a command that names the same one."""
    heads = [case.head for case in cases if case.head]
    devices = {head.device if head.backend == "command" else None for head in heads}
    return devices.pop() if len(devices) == 1 else None


def placement_notes(cases: Sequence[CaseRun], target: Target) -> list[str]:
    """A sentence for each device or runtime that the runner's own facts do not show."""
    models: dict[str, dict[str, None]] = defaultdict(dict)
    shown = common_device(cases)
    for case in cases:
        for phrase in _placement(case, target, shown):
            models[phrase][case.model] = None
    return [
        f"{phrase}: {format_names(list(names), _NAMES_SHOWN)}." for phrase, names in models.items()
    ]


def _placement(case: CaseRun, target: Target, shown: str | None) -> list[str]:
    head, phrases = case.head, []
    if head is None:
        return []
    if head.device and head.device != shown:
        phrases.append(f"Run on {head.device}")
    if not head.device and head.backend == BuiltinBackend.ONNXRUNTIME and target is Target.CUDA:
        phrases.append("Run on this runner's CPU, not on its GPU, since the zoo names no provider")
    if case.base and not (case.base.failure or head.failure) and case.base.runtime != head.runtime:
        old, new = (side.runtime or "perfgate's own runtime" for side in (case.base, head))
        phrases.append(f"Run with {new} on head, and with {old} on the base")
    elif head.runtime:
        phrases.append(f"Run with {head.runtime}")
    return phrases
