"""Run plans for the cuda target without a GPU: g++ builds their kernels, NumPy does the rest."""

import ctypes
import shutil
import subprocess
import tempfile
from dataclasses import astuple
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from perfgate_engine.codegen.kernels import kernel_choices
from perfgate_engine.cpu.step import as_array, run_step, stored_contents
from perfgate_engine.ir.types import packed
from perfgate_engine.ops.quantise import Quantise
from perfgate_engine.options import Options
from perfgate_engine.targets import H100

INTRINSICS = Path(__file__).with_name("intrinsics.h")
# A misaligned vector stops the process, as it would fault on a GPU.
GXX = "g++ -std=c++17 -O0 -w -shared -fPIC -fwrapv -fno-strict-aliasing -fsanitize=alignment"
GXX += " -fsanitize-undefined-trap-on-error"
MARGIN = 1024
POISON = 0xFF

LAUNCHER = """
static void** arguments;
extern "C" void launch{number}(void** pointers) {{
  arguments = pointers;
  const auto body = [] {{ ((void (*)({types}))kernel{number})({values}); }};
  {run};
}}
"""


def build_for_host(kernels):
    """One function for each (kernel, parameter count), from a single call of the compiler."""
    if not shutil.which("g++"):
        pytest.skip("emulating kernels needs g++")
    parts = [f'#include "{INTRINSICS}"']
    launches = [(x, count) for kernel, count in kernels for x in kernel.launches]
    for number, (kernel, count) in enumerate(launches):
        source = kernel.source(
            intrinsics="using ::widen, ::maximum, ::minimum, ::pack, ::pack_bytes, ::multiply_add;"
        )
        cooperates = any(word in kernel.body for word in ("combine_threads", "exchange", "_sync"))
        one_by_one = f"for (threadIdx.x = 0; threadIdx.x < {kernel.threads}; threadIdx.x++) body()"
        block = f"run_block({kernel.threads}, body)" if cooperates else one_by_one
        in_turn = f"for (blockIdx.x = 0; blockIdx.x < {kernel.blocks}; blockIdx.x++) {block}"
        together = f"run_together({kernel.blocks}, {kernel.threads}, body)"
        if kernel.cluster > 1:
            in_turn = f"run_clusters({kernel.blocks}, {kernel.cluster}, {kernel.threads}, body)"
        launcher = LAUNCHER.format(
            number=number,
            types=", ".join(["TensorMap"] * len(kernel.maps) + ["void*"] * count),
            values=", ".join(
                [*map(_spelled, kernel.maps), *(f"arguments[{i}]" for i in range(count))]
            ),
            run=together if kernel.is_cooperative else in_turn,
        )
        parts.append(f"#define kernel kernel{number}\nnamespace n{number} {{\n{source}{launcher}}}")
        parts.append("#undef kernel")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernels.cpp").write_text("\n".join(parts))
        command = [*GXX.split(), "kernels.cpp", "-o", "kernels.so"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[:4000]
        library = ctypes.CDLL(str(Path(folder, "kernels.so")))
    functions = {entry: library[f"launch{number}"] for number, entry in enumerate(launches)}
    return [
        partial(_call_on_host, kernel, [functions[x, count] for x in kernel.launches])
        for kernel, count in kernels
    ]


def _spelled(tensor):
    """A tensor map in C++, held to what the driver accepts."""
    assert not any(stride % 16 for stride in tensor.strides) and tensor.box[0] in (32, 64, 128)
    assert min(tensor.box + tensor.extents) > 0 and max(tensor.box) <= (
        1024 if tensor.im2col else 256
    )
    lists = [
        tensor.extents,
        tensor.strides,
        tensor.box,
        *(astuple(tensor.im2col) if tensor.im2col else ()),
    ]
    fields = ", ".join(f"{{{', '.join(map(str, each))}}}" for each in lists)
    return f"TensorMap{{(char*)arguments[{tensor.input}], {fields}}}"


def _call_on_host(kernel, functions, views, memory, numbers=()):
    held = [packed(memory[view.buffer]) for view in views]
    pointers = [x.ctypes.data + v.offset * x.itemsize for x, v in zip(held, views, strict=True)]
    alarm, workspace = np.zeros(1, np.int32), poisoned(kernel.workspace_bytes)
    pointers += [workspace.ctypes.data] * bool(workspace.size) + [*numbers]
    for function in functions:
        function((ctypes.c_void_p * (len(pointers) + 1))(*pointers, alarm.ctypes.data))
    assert (workspace.base[-MARGIN:] == POISON).all()
    if alarm:
        raise IndexError("a kernel set the alarm")


def build_for_gpu(kernels):
    """The same on a real GPU, where each buffer is its own allocation for a sanitizer to guard."""
    from perfgate_engine.cuda.device import Memory, open_device
    from perfgate_engine.cuda.modules import open_modules

    device, modules = open_device(), open_modules(None)

    def call(kernel, views, memory, numbers=()):
        blocks = {view.buffer: Memory(view.buffer.nbytes) for view in views}
        for buffer, block in blocks.items():
            device.upload(block.address, packed(memory[buffer]))
        addresses = [blocks[v.buffer].address + v.offset * v.dtype.itemsize for v in views]
        workspace = Memory(kernel.workspace_bytes)
        addresses += [workspace.address] * bool(kernel.workspace_bytes)
        modules.load(kernel)([*addresses, *numbers])
        for buffer, block in blocks.items():
            if buffer.contents is None:
                device.download(block.address, memory[buffer])

    for kernel, _ in kernels:
        modules.prepare(kernel)
    return [partial(call, kernel) for kernel, _ in kernels]


def poisoned(nbytes):
    """Aligned bytes that read as NaN, inside a margin of the same."""
    block = np.full(nbytes + 2 * MARGIN + 256, POISON, np.uint8)
    start = MARGIN + -(block.ctypes.data + MARGIN) % 256
    return block[start : start + nbytes]


def emulate(plan, feeds, options=None, choose=list, build=build_for_host, hardware=H100):
    """The plan's outputs. Each kernel that `choose` keeps for a step must agree with NumPy."""
    arena = poisoned(plan.arena.nbytes)
    memory = {}
    for buffer in plan.buffers:
        start, nbytes = plan.arena.offsets.get(buffer), buffer.size * buffer.dtype.itemsize
        block = poisoned(nbytes) if start is None else arena[start : start + nbytes]
        memory[buffer] = block.view(buffer.dtype)
        if buffer.contents is not None:
            memory[buffer][:] = stored_contents(buffer)

    def array(view):
        return as_array(view, memory[view.buffer])

    for name, view in plan.inputs.items():
        array(view)[...] = feeds[name]
    chosen = {}
    for step in plan.steps:
        if step.problem not in chosen:
            choices = kernel_choices(step, options or Options(), hardware)
            count = len(step.places) + step.reads_indices
            chosen[step.problem] = [
                (k, count + bool(k.workspace_bytes))
                for k in choose([make() for make in choices.values()])
            ]
    wanted = list(dict.fromkeys(entry for entries in chosen.values() for entry in entries))
    functions = dict(zip(wanted, build(wanted), strict=True)) if wanted else {}

    for step in (plan.steps[number] for number in plan.course.walk(array)):
        wholes = [memory[view.buffer] for view in step.outputs]
        before = [whole.copy() for whole in wholes]
        run_step(step, [*map(array, step.inputs)], [*map(array, step.outputs)])
        expected = [whole.copy() for whole in wholes]
        quantises = any(isinstance(node.op, Quantise) for node in step.body.nodes)
        check = _assert_few_steps_apart if quantises else partial(_assert_close, step=step)
        for entry in chosen[step.problem]:
            for whole, old in zip(wholes, before, strict=True):
                whole[:] = old
            functions[entry](step.places, memory)
            for whole, wanted in zip(wholes, expected, strict=True):
                check(whole, wanted, entry[0].body)
    for block in (arena, *memory.values()):
        assert (block.base[:MARGIN] == POISON).all() and (block.base[-MARGIN:] == POISON).all()
    return {name: array(view).copy() for name, view in plan.outputs.items()}


def _assert_few_steps_apart(actual, expected, source):
    """A value within rounding of a tie may land on either side of it."""
    with np.errstate(invalid="ignore"):
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    apart = ~np.isclose(actual, expected, 1e-2, 1e-5, equal_nan=True)
    assert apart.sum() <= 1 + apart.size // 500, source
    step = np.abs(expected[np.isfinite(expected)]).max() / 8
    assert (np.abs(actual - expected)[apart] <= step).all(), source


def _assert_close(actual, expected, source, step):
    if actual.dtype.kind in "biu":
        np.testing.assert_array_equal(actual.view(np.uint8), expected.view(np.uint8), source)
        return
    # A computed operand is rounded on its way to the tensor cores, which NumPy leaves out.
    is_computed = step.kind == "matmul" and step.anchors[-1].inputs[0].is_computed
    rounded = step.operand_dtype if is_computed else actual.dtype
    limit = {"float16": 2e-3, "bfloat16": 2e-2}.get(rounded.name, 2e-3 if step.tf32 else 2e-5)
    with np.errstate(invalid="ignore"):
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, limit, limit * scale, err_msg=source)
