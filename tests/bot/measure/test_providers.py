"""What ONNX Runtime is told about its GPU providers."""

import os
from unittest import mock

import onnxruntime
import pytest

from perfgate.backends.worker.onnxruntime import start_session
from perfgate.backends.worker.providers import CPU, CUDA, TENSORRT, provider_chain


def test_float32_stays_off_tf32_unless_the_zoo_asks_for_it():
    assert provider_chain(CUDA, {}, [CUDA], tf32=False) == [(CUDA, {"use_tf32": 0})]
    assert provider_chain(CUDA, {}, [CUDA], tf32=True) == [(CUDA, {})]
    assert provider_chain(CUDA, {"use_tf32": 1}, [CUDA], tf32=False) == [(CUDA, {"use_tf32": 1})]


def test_cuda_stands_behind_tensorrt_on_the_same_card():
    options = {"device_id": 2, "trt_fp16_enable": True}

    first, second = provider_chain(TENSORRT, options, [TENSORRT, CUDA, CPU], tf32=False)

    assert (first, second) == ((TENSORRT, options), (CUDA, {"use_tf32": 0, "device_id": 2}))


def test_other_providers_get_only_their_own_options():
    assert provider_chain(CPU, {}, [CUDA, CPU], tf32=False) == [(CPU, {})]


@pytest.mark.parametrize(
    ("tf32", "given", "seen"), [(False, None, "0"), (True, None, None), (False, "1", "1")]
)
def test_tensorrt_starts_without_tf32_at_float32(monkeypatch, tf32, given, seen):
    def session(*_, **__):
        override = os.environ.get("NVIDIA_TF32_OVERRIDE")
        return mock.Mock(override=override, get_providers=lambda: [TENSORRT])

    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(os, "environ", {"NVIDIA_TF32_OVERRIDE": given} if given else {})

    assert start_session(b"", None, TENSORRT, {}, tf32=tf32).override == seen
