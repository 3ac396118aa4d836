"""Compile CUDA source with NVRTC."""

from typing import Any

from cuda.bindings import nvrtc

FLAGS = ("--std=c++17", "--device-as-default-execution-space", "--disable-warnings")


class CompileError(RuntimeError):
    """NVRTC refused a kernel."""


def nvrtc_version() -> str:
    _, major, minor = nvrtc.nvrtcVersion()
    return f"{major}.{minor}"


def compile_source(source: str, architecture: int) -> bytes:
    """The machine code for a compute capability, such as 90. Other threads run meanwhile."""
    # Hopper's own instructions need the target that runs nowhere else.
    target = "sm_90a" if architecture == 90 else f"sm_{architecture}"
    flags = [flag.encode() for flag in (*FLAGS, f"--gpu-architecture={target}")]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = _read(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            raise CompileError(log.rstrip(b"\0").decode(errors="replace") or status.name)
        return _read(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _read(program: Any, measure: Any, fill: Any) -> bytes:
    _, size = measure(program)
    data = bytearray(size)
    fill(program, data)
    return bytes(data)
