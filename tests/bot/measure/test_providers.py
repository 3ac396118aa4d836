"""What ONNX Runtime is told about its GPU providers."""

from perfgate.measure.worker.providers import CPU, CUDA, TENSORRT, provider_chain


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
