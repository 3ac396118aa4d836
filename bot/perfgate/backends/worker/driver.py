"""Asks NVIDIA's driver about the card that this process gets. Needs no CUDA package."""

import ctypes
import uuid
from contextlib import suppress

from perfgate.backends.worker.runtime import Message

_NAME_BYTES = 256
_UUID_BYTES = 16


class DriverError(RuntimeError):
    """The driver is missing, or cannot reach a card."""


def identify_card() -> Message:
    """The name and UUID of CUDA's device 0, which `CUDA_VISIBLE_DEVICES` decides."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise DriverError("NVIDIA's driver (libcuda.so.1) is not installed") from error
    device = ctypes.c_int()
    name = ctypes.create_string_buffer(_NAME_BYTES)
    identity = ctypes.create_string_buffer(_UUID_BYTES)
    _call(driver, "cuInit", 0)
    _call(driver, "cuDeviceGet", ctypes.byref(device), 0)
    _call(driver, "cuDeviceGetName", name, _NAME_BYTES, device)
    _call(driver, "cuDeviceGetUuid", identity, device)
    return {"name": name.value.decode(), "uuid": f"GPU-{uuid.UUID(bytes=identity.raw)}"}


def used_card_bytes() -> int:
    """What all processes hold on the card that this thread uses; 0 if it uses none."""
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    with suppress(OSError, AttributeError, DriverError):
        driver = ctypes.CDLL("libcuda.so.1")
        _call(driver, "cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    return total.value - free.value


def _call(driver: ctypes.CDLL, function: str, *arguments: object) -> None:
    status = getattr(driver, function)(*arguments)
    if status != 0:
        text = ctypes.c_char_p()
        driver.cuGetErrorString(status, ctypes.byref(text))
        reason = text.value.decode() if text.value else f"error {status}"
        raise DriverError(f"NVIDIA's driver failed in {function}: {reason}")
