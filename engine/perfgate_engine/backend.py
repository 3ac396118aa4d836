"""The engine behind ONNX's standard backend interface."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from perfgate_engine.errors import DeviceError, ModelError
from perfgate_engine.program import Program, check_device, compile


class EngineRep(BackendRep):
    def __init__(self, program: Program) -> None:
        self.program = program

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` are by name, or in the order of the inputs that have no default."""
        if not isinstance(inputs, Mapping):
            names = self.program.input_names
            arrays = [inputs] if isinstance(inputs, np.ndarray) else list(inputs)
            if len(arrays) != len(names):
                raise ModelError(f"the model takes {len(names)} inputs, not {len(arrays)}")
            inputs = dict(zip(names, arrays, strict=True))
        outputs = self.program.run(inputs)
        return namedtupledict("Outputs", list(outputs))(*outputs.values())


class EngineBackend(Backend):
    """Devices are "CPU" and "CUDA". Further keywords are those of `perfgate_engine.compile`."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> EngineRep:
        # ONNX's test runner passes its tolerances on to the backend.
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        return EngineRep(compile(model, _target(device), **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        feeds = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = kwargs.pop("opset_version", onnx.defs.onnx_opset_version())
        model = helper.make_model(
            helper.make_graph([node], node.op_type, declared, results),
            opset_imports=[helper.make_opsetid(node.domain, opset)],
        )
        return cls.prepare(model, device, **kwargs).run(feeds)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            check_device(_target(device))
        except (DeviceError, ValueError):
            return False
        return True


def _target(device: str) -> str:
    return device.lower().removesuffix(":0")


# `onnx.backend` takes a module as well as a class.
prepare, supports_device = EngineBackend.prepare, EngineBackend.supports_device
