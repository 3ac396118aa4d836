"""Every way in which the recurrent kernel is spread over a card."""

from dataclasses import replace

import numpy as np
import pytest

import perfgate_engine as pe
from perfgate_engine.codegen.kernels import kernel_choices
from perfgate_engine.codegen.nvrtc import compile_source
from perfgate_engine.codegen.recurrent import recurrent_teams
from perfgate_engine.codegen.recurrent_cells import recurrent_cells
from perfgate_engine.cpu.step import as_array
from perfgate_engine.frontend.load import load_model
from perfgate_engine.ir.evaluate import evaluate
from perfgate_engine.ir.types import UINT8, widen
from perfgate_engine.options import Tuning
from perfgate_engine.plan.views import new_view
from perfgate_engine.specialise import Specialiser
from perfgate_engine.targets import A100, H100
from tests.engine.emulator import build_for_gpu, build_for_host, emulate, poisoned
from tests.engine.frontend.harness import Fixed, normal, one_node, reference
from tests.engine.graphs import assert_agrees, options_for

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FEATURES = 8
FEW_SMS = replace(H100, processors=4)


def layer(operator, steps, batch, hidden, extras=False, **settings):
    """With `extras`, it has lengths, initial states and peepholes."""
    random, width = np.random.default_rng(0), GATES[operator] * hidden
    count, states = 1 + (settings.get("direction") == "bidirectional"), 1 + (operator == "LSTM")
    operands = [
        normal(random, steps, batch, FEATURES),
        *(Fixed(normal(random, count, width, n) * n**-0.5) for n in (FEATURES, hidden)),
        Fixed(normal(random, count, 2 * width) / 4),
    ]
    if extras:
        operands.append((steps - np.arange(batch, dtype=np.int32)) % (steps + 1))
        operands += [normal(random, count, batch, hidden) for _ in range(states)]
        operands += [Fixed(normal(random, count, 3 * hidden))] * (states - 1)
    return one_node(operator, *operands, outputs=1 + states, hidden_size=hidden, **settings)


def plan_of(model, feeds, options):
    return Specialiser(load_model(model), options).first(feeds).plan


def recurrence_of(model, feeds, options):
    (step,) = (x for x in plan_of(model, feeds, options).steps if x.kind == "recurrence")
    return step


BOTH = {"direction": "bidirectional"}
OTHER_ACTIVATIONS = {"activations": ["Tanh", "LeakyRelu"], "activation_alpha": [0.25]}
LAYERS = {
    "lstm-fp16": (("LSTM", 3, 5, 21, True), {"clip": 2.0, **BOTH}),
    "gru-bf16": (("GRU", 3, 19, 40), {"linear_before_reset": 1}),
    "early_reset-fp32": (("GRU", 3, 3, 26, True), {"direction": "reverse"}),
    "rnn-tf32": (("RNN", 10, 2, 36, True), OTHER_ACTIVATIONS | BOTH),
}
LARGER = {
    "streamed-fp16": (("LSTM", 3, 9, 400), BOTH),
    "streamed-fp32": (("GRU", 3, 70, 301, True), {}),
    "many_rows-fp16": (("GRU", 3, 70, 24, True), {}),
    "one_step-fp16": (("LSTM", 1, 1, 128, True), {}),
    "one_unit-fp32": (("LSTM", 9, 1, 1), {}),
}
TOO_LARGE_TO_EMULATE = {"more_rows_than_sms-fp16": (("GRU", 9, 700, 24, True), {})}
ON_A_GPU = LAYERS | LARGER | TOO_LARGE_TO_EMULATE


def check_kernels(name, build, choose, hardware, tuning=Tuning.EXHAUSTIVE):
    (sizes, settings), precision = ON_A_GPU[name], name.partition("-")[2]
    model, feeds = layer(*sizes, **settings)
    options = options_for("cuda", precision, tuning=tuning)

    def recurrent_only(kernels):
        return choose([kernel for kernel in kernels if "Phases" in kernel.body])

    plan = plan_of(model, feeds, options)
    outputs = emulate(plan, feeds, options, recurrent_only, build, hardware)
    assert_agrees(outputs, reference(model, feeds), precision)


@pytest.mark.parametrize("name", LAYERS)
def test_one_block_and_several_under_emulation(name):
    def one_of_each(kernels):
        chosen = {kernel.is_cooperative: kernel for kernel in reversed(kernels)}
        assert len(chosen) == 2 or not kernels
        return [*chosen.values()]

    check_kernels(name, build_for_host, one_of_each, FEW_SMS)


@pytest.mark.integration
@pytest.mark.parametrize("name", LAYERS | LARGER)
def test_every_likely_team_under_emulation(name):
    check_kernels(name, build_for_host, list, FEW_SMS, Tuning.QUICK)


@pytest.mark.gpu
@pytest.mark.sanitized
@pytest.mark.parametrize("tuning", [Tuning.QUICK, Tuning.EXHAUSTIVE])
@pytest.mark.parametrize("processors", [4, 100])
@pytest.mark.parametrize("name", ON_A_GPU)
def test_every_candidate_kernel_on_the_gpu(name, processors, tuning):
    from perfgate_engine.cuda.device import open_device

    card = open_device().hardware
    hardware = replace(card, processors=min(processors, card.processors))
    check_kernels(name, build_for_gpu, list, hardware, tuning)


def check_cells(name, build):
    """NumPy stands in for the library between the kernel's turns."""
    (sizes, settings), precision = LAYERS[name], name.partition("-")[2]
    step = recurrence_of(*layer(*sizes, **settings), options_for("cuda", precision))
    cells, random = recurrent_cells(step, approximate=False), np.random.default_rng(0)
    x, weights, lengths, *others = step.places
    room = new_view(UINT8, (cells.workspace_bytes,))
    memory = {v.buffer: poisoned(v.buffer.nbytes).view(v.dtype) for v in (*step.places, room)}
    inputs = [as_array(view, memory[view.buffer]) for view in step.inputs]
    for array in inputs:
        array[...] = normal(random, *array.shape) / 4
    inputs[2][:] = (x.shape[0] - np.arange(lengths.shape[0])) % (x.shape[0] + 1)

    def within(view, start):
        return memory[room.buffer][start:][: view.nbytes].view(view.dtype).reshape(view.shape)

    views, matrices = [x, lengths, *others, room], as_array(cells.weights, memory[weights.buffer])
    (kernel,) = build([(cells.kernel, len(views) + 1)])
    for turn in cells.turns:
        if turn:
            within(cells.sums, cells.sums_at)[:] = widen(within(cells.operand, 0)) @ widen(matrices)
        kernel(views, memory, [turn])
    expected = evaluate(step.body, dict(zip(step.body.inputs, inputs, strict=True)))
    assert_agrees({"y": as_array(step.output, memory[step.output.buffer])}, expected)


@pytest.mark.parametrize("name", ["lstm-fp16", "early_reset-fp32"])
def test_the_cells_between_products_under_emulation(name):
    check_cells(name, build_for_host)


@pytest.mark.gpu
@pytest.mark.sanitized
@pytest.mark.parametrize("name", LAYERS)
def test_the_cells_between_products_on_the_gpu(name):
    check_cells(name, build_for_gpu)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "tf32", "fp16", "bf16"])
@pytest.mark.parametrize("sizes", [("GRU", 3, 150, 203), ("LSTM", 4, 72, 256)])
def test_the_library_agrees_with_the_one_kernel_on_the_gpu(sizes, precision, tmp_path):
    (model, feeds), lines = layer(*sizes, extras=True, **BOTH), []
    program = pe.compile(model, "cuda", precision, cache_dir=tmp_path, on_tuning=lines.append)
    assert_agrees(program.run(feeds), reference(model, feeds), precision)
    assert any("at each time step" in line and "TFLOP/s" in line for line in lines)
    assert not [line for line in lines if "result is off" in line]


@pytest.mark.parametrize(("hardware", "precision"), [(A100, "tf32"), (H100, "fp16")])
def test_nvrtc_compiles_for_ampere_and_hopper(hardware, precision):
    options = options_for("cuda", precision)
    step = recurrence_of(*layer("GRU", 9, 1, 512), options)
    kernel = next(iter(kernel_choices(step, options, hardware).values()))()
    assert kernel.is_cooperative
    for each in (kernel, recurrent_cells(step, approximate=True).kernel):
        assert compile_source(each.source(), hardware.architecture).startswith(b"\x7fELF")


@pytest.mark.parametrize(("batch", "hidden"), [(1, 1), (3000, 7), (1, 1500), (300, 1500)])
def test_blocks_that_wait_for_each_other_fit_on_the_card(batch, hidden):
    step = recurrence_of(*layer("RNN", 2, batch, hidden, **BOTH), options_for())
    teams = recurrent_teams(step, A100, exhaustive=True)
    assert teams and all(0 < x.count(A100) * x.blocks <= A100.processors for x in teams)


@pytest.mark.parametrize("operator", GATES)
def test_the_plan_does_not_grow_with_time(operator):
    plans = [pe.dry_run(layer(operator, n, 2, 16)[0], "cuda", "fp16") for n in (5, 500)]
    assert len(plans[0].steps) == len(plans[1].steps) <= 6
    assert not plans[1].host_steps
