"""ONNX Runtime as a backend."""

from perfgate.backends.changed_files import brings_other_code, may_use_changed_files
from perfgate.backends.in_worker import WorkerBackend, task_of
from perfgate.backends.launch import Launch
from perfgate.backends.protocol import Code

# Most builds time a node on the host, where it would otherwise end as soon as its kernels start.
_AWAIT_KERNELS = {"CUDA_LAUNCH_BLOCKING": "1", "HIP_LAUNCH_BLOCKING": "1"}


class OnnxRuntimeBackend(WorkerBackend):
    def __init__(self, launch: Launch) -> None:
        super().__init__(
            launch, task_of(launch, "onnxruntime"), _AWAIT_KERNELS if launch.profiles else None
        )

    def code(self) -> Code:
        is_open = brings_other_code(self.subject) or may_use_changed_files(self.subject)
        return Code(is_whole=not is_open, rest=self._open()["origin"])
