"""OpenVINO. Its options are properties of `compile_model`."""

import sys
from collections.abc import Sequence
from typing import Any

# Importing OpenVINO would report the use to its makers, from a process that disturbs the timing.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402

_TYPES = {"fp32": "f32", "tf32": "f32", "fp16": "f16", "bf16": "bf16"}
_PROFILED_RUNS = 5


def version() -> str:
    return f"openvino {openvino.__version__.partition('-')[0]}"


def supports_device(device: str) -> bool:
    return device != "CUDA"


def default_options(device: str, precision: str, threads: int) -> dict[str, object]:
    """Left alone, it takes every core, and computes in bf16 wherever the processor can."""
    on_cpu = {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
    return {"INFERENCE_PRECISION_HINT": _TYPES[precision], **(on_cpu if device == "CPU" else {})}


def prepare_file(path: str, device: str, **options: object) -> "Compiled":
    return Compiled(path, device, options)


class Compiled:
    def __init__(self, path: str, device: str, options: dict[str, object]) -> None:
        self._path, self._device, self._options = path, device, options
        self._request = self._compile()
        self._profiled: Any = None

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        return list(self._request.infer(list(inputs), share_inputs=True).to_tuple())

    def profile(self, inputs: Sequence[Any]) -> list[dict[str, object]]:
        """Counting costs time, so another copy does it."""
        self._profiled = self._profiled or self._compile(PERF_COUNT=True)
        for _ in range(_PROFILED_RUNS):
            self._profiled.infer(list(inputs))
        return [
            {
                "node": step.node_name,
                "operator": step.node_type,
                "kernel": step.exec_type,
                "ms": step.real_time.total_seconds() * 1e3,
            }
            for step in self._profiled.profiling_info
            if step.status == step.Status.EXECUTED
        ]

    def _compile(self, **more: object) -> Any:
        compiled = openvino.Core().compile_model(self._path, self._device, self._options | more)
        return compiled.create_infer_request()
