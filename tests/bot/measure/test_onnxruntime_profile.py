"""A node's time on a GPU is that of its kernels. The events are laid out as ONNX Runtime's are."""

import json
from types import SimpleNamespace

import pytest

from perfgate.backends.plans import read_profile
from perfgate.backends.worker.onnxruntime_profile import profile_session


def node(name, provider, host_us, *kernels_us):
    call = f"{name}_kernel_time"
    facts = {"op_name": "Conv", "provider": f"{provider}ExecutionProvider"}
    launched = {"op_name": "Conv", "parent_name": call, "stream": "7"}
    kernels = ({"cat": "Kernel", "name": "gemm", "dur": us, "args": launched} for us in kernels_us)
    return [{"cat": "Node", "name": call, "dur": host_us, "args": facts}, *kernels]


def profile(tmp_path, *nodes):
    path, events = tmp_path / "profile.json", []

    def run(session):
        upload = {"cat": "Kernel", "name": "MemcpyHostToDevice", "dur": 50, "args": {}}
        events.extend([upload, *(event for each in nodes for event in each)])
        path.write_text(json.dumps(events))

    return read_profile(profile_session(lambda _: SimpleNamespace(end_profiling=lambda: path), run))


@pytest.mark.parametrize("provider", ["CUDA", "Tensorrt"])
def test_kernels_count_on_the_card_and_the_hosts_time_on_the_cpu(tmp_path, provider):
    looped = node("body", provider, 9, 100)
    others = node("view", provider, 30), node("shape", "CPU", 4)

    steps = profile(tmp_path, node("conv", provider, 20, 700, 300), looped, looped, *others)

    times = {each.step.nodes[0]: each.ms for each in steps}
    assert times == pytest.approx({"conv": 1, "body": 0.2, "view": 0, "shape": 0.004})


def test_a_build_without_kernel_events_gives_the_hosts_time(tmp_path):
    (step,) = profile(tmp_path, node("conv", "CUDA", 20))

    assert step.ms == pytest.approx(0.02)
