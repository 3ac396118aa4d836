"""An ONNX compiler for NVIDIA GPUs, with a NumPy target for machines that have none."""

from perfgate_engine.backend import EngineBackend
from perfgate_engine.errors import DeviceError, ModelError, UnsupportedError
from perfgate_engine.floors import floor_ms
from perfgate_engine.instance import Instance
from perfgate_engine.program import Program, check_device, compile, dry_run, import_libraries
from perfgate_engine.summary import Fingerprint, PlanSummary, StepSummary, StepTime, WideValues

backend = EngineBackend

__all__ = [
    "DeviceError",
    "Fingerprint",
    "Instance",
    "ModelError",
    "PlanSummary",
    "Program",
    "StepSummary",
    "StepTime",
    "UnsupportedError",
    "WideValues",
    "backend",
    "check_device",
    "compile",
    "dry_run",
    "floor_ms",
    "import_libraries",
]
