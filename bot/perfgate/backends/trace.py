"""A profile in Chrome's trace event format, which Perfetto opens."""

import json
from collections.abc import Sequence
from itertools import accumulate

from perfgate.backends.plans import TimedStep

TRACE_START = r'\{"traceEvents": \[\{"ph": "M", "pid": 1, "name": "process_name"'


def format_trace(title: str, steps: Sequence[TimedStep]) -> str:
    """The steps end to end on one track. Each was timed alone, so the gaps are not known."""
    # Whole nanoseconds, or rounding would make neighbours overlap, which Perfetto rejects.
    durations_ns = [round(timed.ms * 1e6) for timed in steps]
    starts_ns = accumulate(durations_ns, initial=0)
    events = [
        {
            "ph": "X",
            "pid": 1,
            "tid": 1,
            "name": timed.step.description,
            "cat": timed.step.kind,
            "ts": start_ns / 1e3,
            "dur": duration_ns / 1e3,
            "args": {
                "nodes": timed.step.nodes,
                "on_host": timed.step.on_host,
                "flops": timed.step.flops,
                "bytes_moved": timed.step.bytes_moved,
            },
        }
        for timed, start_ns, duration_ns in zip(steps, starts_ns, durations_ns, strict=False)
    ]
    name = {"ph": "M", "pid": 1, "name": "process_name", "args": {"name": title}}
    return json.dumps({"traceEvents": [name, *events]})
