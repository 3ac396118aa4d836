"""Which card and libraries this machine has, and whether they work."""

import numpy as np

from perfgate_engine.codegen.nvrtc import nvrtc_version
from perfgate_engine.codegen.services import narrow_kernel
from perfgate_engine.cuda.cublas import cublas_version
from perfgate_engine.cuda.cudnn import cudnn_handle, cudnn_version
from perfgate_engine.cuda.device import Memory, exclusive, open_device
from perfgate_engine.cuda.modules import open_modules
from perfgate_engine.errors import DeviceError
from perfgate_engine.ir.types import FLOAT16, FLOAT32


@exclusive
def check_gpu() -> None:
    """Raise DeviceError unless the libraries load, and a kernel compiles and computes."""
    device, numbers = open_device(), np.arange(4, dtype=FLOAT32)
    result = np.zeros(numbers.size, FLOAT16)
    try:
        describe_machine()
        cudnn_handle()
        memory = Memory(numbers.nbytes + result.nbytes)
        device.upload(memory.address, numbers)
        narrowed = memory.address + numbers.nbytes
        narrow = open_modules(None).load(narrow_kernel(FLOAT32, FLOAT16))
        narrow([memory.address, narrowed, numbers.size, 1, 0])
        device.download(narrowed, result)
        if (result != numbers).any():
            raise RuntimeError("a test kernel gave a wrong result")
    except (RuntimeError, MemoryError) as error:
        cause = str(error).strip().splitlines()[0]
        raise DeviceError(
            f"the {device.name} does not work ({cause}): check `nvidia-smi` and reinstall "
            "perfgate's `cuda` extra, or use the cpu target"
        ) from error


def describe_machine() -> str:
    """The card and the versions of all libraries."""
    device = open_device()
    versions = (device.driver_version, nvrtc_version(), cublas_version(), cudnn_version())
    return " ".join(map(str, (device.name, *versions)))
