"""The time of each node, from ONNX Runtime's own profiler.

On a GPU, a build with `--enable_cuda_profiling` has a `Kernel` event for each kernel. Any other has
only `Node` events, the host's time in a node, which hold its kernels' only if each launch waits.
"""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from perfgate.backends.worker.providers import ON_CUDA
from perfgate.backends.worker.runtime import Message, timed_step

# The first run allocates, and a median of five outvotes it.
_RUNS = 5
_NODE_SUFFIX = "_kernel_time"
_LAUNCHERS = (*ON_CUDA, "ROCMExecutionProvider", "MIGraphXExecutionProvider")


def profile_session(
    open_session: Callable[[str], Any], run: Callable[[Any], object]
) -> list[Message]:
    """`open_session` makes a session that profiles to files with the prefix that it is given."""
    with tempfile.TemporaryDirectory(prefix="perfgate-") as folder:
        session = open_session(str(Path(folder, "profile")))
        for _ in range(_RUNS):
            run(session)
        events = json.loads(Path(session.end_profiling()).read_bytes(), strict=False)
    calls: dict[str, list[Message]] = {}
    kernels_us: dict[str, list[float]] = {}
    for event in events:
        if event.get("cat") == "Node" and event["name"].endswith(_NODE_SUFFIX):
            calls.setdefault(event["name"], []).append(event)
            kernels_us.setdefault(event["name"], []).append(0)
        # A kernel or a copy follows the call that launched it, and names it.
        elif event.get("cat") == "Kernel" and event["args"].get("parent_name") in calls:
            kernels_us[event["args"]["parent_name"]][-1] += event["dur"]
    has_kernels = any(map(any, kernels_us.values()))
    return [
        _timed_step(own, kernels_us[name] if has_kernels else None) for name, own in calls.items()
    ]


def _timed_step(calls: list[Message], kernels_us: list[float] | None) -> Message:
    """`kernels_us` has the card's time for each call, if the profile has any."""
    facts = calls[0]["args"]
    results = [
        f"{kind}[{'x'.join(map(str, shape))}]"
        for output in facts.get("output_type_shape", [])
        for kind, shape in output.items()
    ]
    provider = facts.get("provider", "")
    on_card = provider in _LAUNCHERS
    calls_us = kernels_us if on_card and kernels_us else [call["dur"] for call in calls]
    # A node inside a loop is called many times in each run.
    run_us = median(calls_us) * len(calls) / _RUNS
    node = calls[0]["name"].removesuffix(_NODE_SUFFIX)
    timed = timed_step(node, run_us / 1e3, facts["op_name"], provider)
    timed["step"]["description"] += f" -> {', '.join(results)}"
    return timed
