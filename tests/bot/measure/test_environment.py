"""The environment record, with NVIDIA's management library replaced at pynvml's functions."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from perfgate.system.environment import Card, Monitor
from perfgate.system.target import Target, choose_target

CARD = Card("Test Card", "GPU-1234")


def unsupported(*arguments):
    raise RuntimeError("Not Supported")


def watch(monkeypatch, nvml, readings=1, card=CARD):
    monkeypatch.setitem(sys.modules, "pynvml", nvml)
    monitor = Monitor(Target.CUDA)
    monitor.watch([card])
    for _ in range(readings):
        monitor.read_clocks([card])
        monitor.read_other_processes()
    return monitor.environment


def test_clocks_throttling_and_other_processes_add_up_over_a_run(monkeypatch):
    clocks, reasons = iter([1980, 1425, 1700]), iter([0x01, 0x04, 0x20])
    nvml = SimpleNamespace(
        nvmlInit=lambda: None,
        nvmlDeviceGetHandleByUUID={"GPU-1234": "handle"}.get,
        nvmlSystemGetDriverVersion=lambda: "580.1",
        nvmlDeviceGetClockInfo=lambda handle, kind: next(clocks),
        nvmlDeviceGetCurrentClocksEventReasons=unsupported,
        nvmlDeviceGetCurrentClocksThrottleReasons=lambda handle: next(reasons),
        nvmlDeviceGetComputeRunningProcesses=lambda handle: [
            SimpleNamespace(pid=7, usedGpuMemory=3 << 20),
            SimpleNamespace(pid=8, usedGpuMemory=None),
        ],
    )

    environment = watch(monkeypatch, nvml, readings=3)

    assert (environment.device, environment.driver) == ("Test Card", "580.1")
    assert environment.clocks_mhz == (1425, 1980)
    assert environment.throttling == ("power cap", "thermal slowdown")
    assert environment.other_processes == ("process 7 (3 MiB)", "process 8")


def test_a_mig_slice_has_its_own_processes_and_the_clocks_of_its_card(monkeypatch):
    running = {"slice": [], "card": [SimpleNamespace(pid=7, usedGpuMemory=None)]}
    nvml = SimpleNamespace(
        nvmlInit=lambda: None,
        nvmlDeviceGetHandleByUUID={"MIG-5678": "slice"}.get,
        nvmlDeviceGetDeviceHandleFromMigDeviceHandle={"slice": "card"}.get,
        nvmlDeviceGetClockInfo=lambda handle, kind: {"card": 1410}[handle],
        nvmlDeviceGetComputeRunningProcesses=running.get,
    )

    environment = watch(monkeypatch, nvml, card=Card("Test Card MIG 1g.10gb", "MIG-5678"))

    assert (environment.clocks_mhz, environment.other_processes) == ((1410, 1410), ())


@pytest.mark.parametrize("nvml", [None, SimpleNamespace(nvmlInit=unsupported)])
def test_readings_that_cannot_be_had_stay_unknown(monkeypatch, nvml):
    environment = watch(monkeypatch, nvml)

    assert environment.device == "Test Card"
    assert (environment.driver, environment.clocks_mhz, environment.throttling) == (None, None, ())


def test_the_cpu_record_lists_the_libraries_that_can_change_a_rate():
    libraries = {each.name: each.version for each in Monitor(Target.CPU).environment.libraries}

    assert list(libraries) == ["numpy", "onnx", "onnxruntime"]
    assert libraries["numpy"] == np.__version__


def test_auto_takes_the_cpu_where_the_user_hid_every_card(folder):
    folder.write("nvidia-smi", "").chmod(0o755)
    environ = {"PATH": str(folder.root)}

    assert choose_target("auto", environ) is Target.CUDA
    assert choose_target("auto", environ | {"CUDA_VISIBLE_DEVICES": ""}) is Target.CPU
