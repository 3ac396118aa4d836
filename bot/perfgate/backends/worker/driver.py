"""Asks NVIDIA's driver about the cards that this process gets. Needs no CUDA package."""

import ctypes
import uuid
from contextlib import suppress

from perfgate.backends.worker.runtime import Message

_NAME_BYTES = 256
_UUID_BYTES = 16


class DriverError(RuntimeError):
    """The driver is missing, or cannot reach a card."""


def list_cards() -> list[Message]:
    """The name and UUID of each of CUDA's devices, as `CUDA_VISIBLE_DEVICES` orders them."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise DriverError("NVIDIA's driver (libcuda.so.1) is not installed") from error
    count = ctypes.c_int()
    _call(driver, "cuInit", 0)
    _call(driver, "cuDeviceGetCount", ctypes.byref(count))
    # With none, the driver says why there is no device 0.
    return [_identify(driver, number) for number in range(max(count.value, 1))]


def used_card_bytes() -> int:
    """What all processes hold on the card that this thread uses; 0 if it uses none."""
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    with suppress(OSError, AttributeError, DriverError):
        driver = ctypes.CDLL("libcuda.so.1")
        _call(driver, "cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    return total.value - free.value


def _identify(driver: ctypes.CDLL, number: int) -> Message:
    device, name = ctypes.c_int(), ctypes.create_string_buffer(_NAME_BYTES)
    card, own = (ctypes.create_string_buffer(_UUID_BYTES) for _ in range(2))
    _call(driver, "cuDeviceGet", ctypes.byref(device), number)
    _call(driver, "cuDeviceGetName", name, _NAME_BYTES, device)
    # Of a MIG slice, the first version gives the whole card's UUID, and the second the slice's.
    _call(driver, "cuDeviceGetUuid", card, device)
    _call(driver, "cuDeviceGetUuid_v2", own, device)
    is_slice = own.raw != card.raw or b" MIG " in name.value
    identity = f"{'MIG' if is_slice else 'GPU'}-{uuid.UUID(bytes=own.raw)}"
    return {"name": name.value.decode(), "uuid": identity}


def _call(driver: ctypes.CDLL, function: str, *arguments: object) -> None:
    status = getattr(driver, function)(*arguments)
    if status != 0:
        text = ctypes.c_char_p()
        driver.cuGetErrorString(status, ctypes.byref(text))
        reason = text.value.decode() if text.value else f"error {status}"
        raise DriverError(f"NVIDIA's driver failed in {function}: {reason}")
