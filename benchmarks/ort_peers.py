"""ONNX Runtime's GPU providers as the engine's peers: in fp16, and as CUDA graphs."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnxruntime
from onnx.helper import tensor_dtype_to_np_dtype
from onnxruntime.tools.onnx_model_utils import make_input_shape_fixed
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.optimizer import optimize_model

from benchmarks.timing import Contender
from perfgate.backends.worker.onnxruntime import start_session
from perfgate.backends.worker.providers import CUDA, TENSORRT
from perfgate_engine.ir.types import Array

BASE_SIZE = (12, 768)
"""The heads and the width of every transformer in the `bench` suite."""


@dataclass(frozen=True)
class Provider:
    title: str
    name: str
    options: Mapping[str, object]
    is_optimised: bool = False
    """Whether it gets the model from ONNX Runtime's offline optimiser for transformers."""


# With a CUDA graph, a session that would leave work to the CPU does not start.
PROVIDERS = (
    Provider("ORT CUDA", CUDA, {"prefer_nhwc": 1, "enable_cuda_graph": 1}),
    Provider("ORT CUDA, optimised", CUDA, {"enable_cuda_graph": 1}, is_optimised=True),
    Provider("ORT TensorRT", TENSORRT, {"trt_fp16_enable": True, "trt_cuda_graph_enable": True}),
)


class OrtPeers:
    """Making one converts the model, and needs no GPU."""

    def __init__(
        self, path: Path, feeds: Mapping[str, Array], transformer: str | None = None
    ) -> None:
        """`transformer` is the model's type for the offline optimiser, if that knows it."""
        listed = onnxruntime.get_available_providers()
        self._providers = [
            provider
            for provider in PROVIDERS
            if provider.name in listed and (transformer or not provider.is_optimised)
        ]
        self._models = {
            is_optimised: in_fp16(path, feeds, transformer if is_optimised else None)
            for is_optimised in {provider.is_optimised for provider in self._providers}
        }

    def start(self) -> tuple[dict[str, Contender], dict[str, str]]:
        """The providers that run, and why each other one does not.

        onnxruntime-gpu lists TensorRT's provider whether or not TensorRT is installed.
        """
        contenders, left_out = {}, {}
        for provider in self._providers:
            try:
                contenders[provider.title] = self._bound(provider)
            except Exception as error:  # ONNX Runtime's errors have no narrower common class.
                left_out[provider.title] = " ".join(str(error).split())
        return contenders, left_out

    def _bound(self, provider: Provider) -> Contender:
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        model, feeds = self._models[provider.is_optimised]
        session = start_session(model, settings, provider.name, provider.options, tf32=True)
        binding = session.io_binding()
        for name, array in feeds.items():
            on_card = onnxruntime.OrtValue.ortvalue_from_numpy(array, "cuda")
            binding.bind_ortvalue_input(name, on_card)
        for output in session.get_outputs():
            binding.bind_output(output.name, "cuda")
        session.run_with_iobinding(binding)  # This one records the graph.
        queued = onnxruntime.RunOptions()
        queued.add_run_config_entry("disable_synchronize_execution_providers", "1")
        return Contender(
            lambda: session.run_with_iobinding(binding, queued),
            binding.synchronize_outputs,
            binding.copy_outputs_to_cpu,
        )


def in_fp16(
    path: Path, feeds: Mapping[str, Array], transformer: str | None = None
) -> tuple[bytes, dict[str, Array]]:
    """The model with its shapes fixed to the inputs', and both narrowed."""
    model = onnx.load(path)
    if transformer:
        optimised = optimize_model(model, transformer, *BASE_SIZE, opt_level=0, use_gpu=True)
        optimised.convert_float_to_float16(keep_io_types=False)
        optimised.topological_sort()
        model = optimised.model
    for name, array in feeds.items():
        make_input_shape_fixed(model.graph, name, list(array.shape))
    if not transformer:
        model = convert_float_to_float16(model)
    types = {x.name: x.type.tensor_type.elem_type for x in model.graph.input}
    # The optimiser may change the type of a model's token inputs.
    narrowed = {k: x.astype(tensor_dtype_to_np_dtype(types[k])) for k, x in feeds.items()}
    return model.SerializeToString(), narrowed
