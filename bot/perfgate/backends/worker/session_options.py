"""A zoo's `session_options` and `config_entries`, applied to ONNX Runtime's settings."""

import json
from collections.abc import Mapping
from typing import Any

import onnxruntime

# Of each option that takes a word: ONNX Runtime's enum, and the prefix of its members.
_ENUMS = {
    "graph_optimization_level": ("GraphOptimizationLevel", "ORT_ENABLE_"),
    "execution_mode": ("ExecutionMode", "ORT_"),
    "execution_order": ("ExecutionOrder", ""),
}
_SWITCHES = (
    "enable_cpu_mem_arena",
    "enable_mem_pattern",
    "enable_mem_reuse",
    "use_deterministic_compute",
)
_COUNTS = ("inter_op_num_threads",)


def configure(settings: Any, options: Mapping[str, Any], entries: Mapping[str, Any]) -> None:
    """Raises ValueError with the fix."""
    for name, value in options.items():
        setattr(settings, name, _option(name, value))
    for name, value in entries.items():
        if not isinstance(value, str | int | float):
            raise ValueError(f"cannot use the config entry {name}; write a number or a text")
        settings.add_session_config_entry(name, str(int(value) if type(value) is bool else value))


def _option(name: str, value: object) -> object:
    text = str(value).strip().lower()
    if name in _ENUMS:
        members = getattr(onnxruntime, _ENUMS[name][0]).__members__
        words = {key.removeprefix(_ENUMS[name][1]).removeprefix("ORT_"): key for key in members}
        word = text.upper().rpartition(".")[2]
        if (member := members.get(words.get(word, word))) is not None:
            return member
        fix = f"write {', '.join(words).lower()}"
    elif name in _SWITCHES:
        if text in ("true", "1", "false", "0"):
            return text in ("true", "1")
        fix = "write true or false"
    elif name in _COUNTS:
        if text.isdecimal() and int(text) > 0:
            return int(text)
        fix = "write a number above 0"
    elif name == "intra_op_num_threads":
        fix = "set the entry's `threads` instead"
    else:
        fix = f"choose from {', '.join((*_ENUMS, *_SWITCHES, *_COUNTS))}"
    raise ValueError(f"cannot use the session option {name}: {json.dumps(value)}; {fix}")
