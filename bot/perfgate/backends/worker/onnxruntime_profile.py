"""The time of each node, from ONNX Runtime's own profiler."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from perfgate.backends.worker.runtime import Message, timed_step

# The first run allocates, and a median of five outvotes it.
_RUNS = 5
_KERNEL_SUFFIX = "_kernel_time"


def profile_session(
    open_session: Callable[[str], Any], run: Callable[[Any], object]
) -> list[Message]:
    """`open_session` makes a session that profiles to files with the prefix that it is given."""
    with tempfile.TemporaryDirectory(prefix="perfgate-") as folder:
        session = open_session(str(Path(folder, "profile")))
        for _ in range(_RUNS):
            run(session)
        events = json.loads(Path(session.end_profiling()).read_bytes(), strict=False)
    by_node: dict[str, list[Message]] = {}
    for event in events:
        if event.get("cat") == "Node" and event["name"].endswith(_KERNEL_SUFFIX):
            by_node.setdefault(event["name"].removesuffix(_KERNEL_SUFFIX), []).append(event)
    return [_timed_step(node, calls) for node, calls in by_node.items()]


def _timed_step(node: str, calls: list[Message]) -> Message:
    facts = calls[0]["args"]
    results = [
        f"{kind}[{'x'.join(map(str, shape))}]"
        for output in facts.get("output_type_shape", [])
        for kind, shape in output.items()
    ]
    # A node inside a loop is called many times in each run.
    run_us = median(call["dur"] for call in calls) * len(calls) / _RUNS
    timed = timed_step(node, run_us / 1e3, facts["op_name"], facts.get("provider", ""))
    timed["step"]["description"] += f" -> {', '.join(results)}"
    return timed
