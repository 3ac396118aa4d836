"""Where models run: the CPU, or an NVIDIA card."""

import shutil
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path


class Target(StrEnum):
    CPU = "cpu"
    CUDA = "cuda"


def choose_target(choice: str, environ: Mapping[str, str]) -> Target:
    """For "auto", cuda wherever the machine shows signs of an NVIDIA device, working or not."""
    if choice != "auto":
        return Target(choice)
    if environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return Target.CPU
    # A failed driver upgrade takes the device files with it, but leaves the driver's tools.
    has_tools = shutil.which("nvidia-smi", path=environ.get("PATH")) is not None
    return Target.CUDA if has_tools or any(Path("/dev").glob("nvidia[0-9]*")) else Target.CPU
