"""For each kind of step, the implementations that the tuner chooses from."""

import inspect
import sys
from collections.abc import Sequence
from functools import cache

from perfgate_engine.codegen.kernels import kernel_choices
from perfgate_engine.codegen.source import code_of
from perfgate_engine.cuda import cublas, cudnn, cudnn_pooling
from perfgate_engine.cuda.modules import open_modules
from perfgate_engine.ir.types import FLOAT32
from perfgate_engine.ops.linalg import Attention, MatMul
from perfgate_engine.ops.window import Conv, Pool
from perfgate_engine.options import Options, Tuning
from perfgate_engine.plan.layout import as_matrices, as_pixels
from perfgate_engine.plan.memory import aligned
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.unfuse import unfuse
from perfgate_engine.plan.views import View
from perfgate_engine.tuning.candidates import Call, Family, numbered

QUICK_PLANS = 8
EXHAUSTIVE_PLANS = 64
LISTED_PLANS = 128
"""cuDNN lists plans that it then refuses, so more are tried than are wanted."""

LONG_ATTENTION_KEYS = 512
"""cuDNN takes a second to compile attention, and repays it only on long sequences."""


def families_of(step: Step, options: Options) -> list[Family]:
    """The likeliest first, the plainest last."""
    op, generated = step.root.op, _generated(step, options)
    match op:
        case MatMul():
            return [_cublas(step, options), *generated, *_unfused(step, options)]
        case Conv():
            pointwise = [_cublas(step, options)] if _is_matrix_product(op) else []
            return [*pointwise, _cudnn_conv(step, options), *generated, *_unfused(step, options)]
        case Attention():
            keys = step.inputs[1].shape[2]
            is_worth_it = options.tuning is Tuning.EXHAUSTIVE or keys >= LONG_ATTENTION_KEYS
            if is_worth_it and cudnn.takes_bias(step.inputs):
                plans = cudnn.Plans(cudnn.describe_attention(op, step.inputs, step.output))
                return [
                    Family("cuDNN", _code(cudnn.__name__), numbered(4), plans.call, 2),
                    *generated,
                ]
        case Pool():
            call = cudnn_pooling.pooling_call(op, step.inputs[0], step.output)
            return [Family("cuDNN", "", ["pooling"], lambda number: call, 1)]
    return generated


def _generated(step: Step, options: Options) -> list[Family]:
    modules, choices = open_modules(options.cache_dir), kernel_choices(step, options)
    makers = [cache(make) for make in choices.values()]
    if not makers:
        return []

    def build(number: int) -> Call:
        launch = modules.load(makers[number]())
        return Call(lambda addresses, workspace: launch(addresses))

    def prepare(count: int) -> None:
        for make in makers[:count]:
            modules.prepare(make())

    code = code_of(make() for make in makers)
    return [Family("generated", code, list(choices), build, len(makers), prepare)]


def _cublas(step: Step, options: Options) -> Family:
    op, count = step.root.op, _quota(options)
    assert isinstance(op, Conv | MatMul)

    def matrices(view: View) -> View:
        found = as_pixels(view) if isinstance(op, Conv) else as_matrices(view)
        assert found
        return found

    a, b = map(matrices, step.inputs[:2])
    if isinstance(op, Conv):
        b = b.transposed((0, 2, 1))
    _, residual = op.epilogue.operands(step.inputs)
    product = cublas.Product(
        a, b, residual and matrices(residual), matrices(step.output), op.epilogue, step.tf32, count
    )
    return Family("cuBLASLt", _code(cublas.__name__), numbered(count), product.call, count)


def _cudnn_conv(step: Step, options: Options) -> Family:
    op = step.root.op
    assert isinstance(op, Conv)
    plans = cudnn.Plans(
        cudnn.describe_conv(op, step.inputs, step.output),
        ieee=step.output.dtype == FLOAT32 and not step.tf32,
        compiled=options.tuning is Tuning.EXHAUSTIVE,
    )
    code = _code(cudnn.__name__)
    return Family("cuDNN", code, numbered(LISTED_PLANS), plans.call, _quota(options))


def _unfused(step: Step, options: Options) -> list[Family]:
    """The library's bare product, followed by a generated kernel for the epilogue."""
    if not (steps := unfuse(step)):
        return []
    product, finish = steps
    is_conv = isinstance(step.root.op, Conv)
    bare = _cudnn_conv(product, options) if is_conv else _cublas(product, options)
    (epilogue,) = _generated(finish, options)
    scratch_bytes = aligned(product.output.nbytes)

    def build(number: int) -> Call:
        first, second = bare.build(number), epilogue.build(0)

        def launch(addresses: Sequence[int], workspace: int) -> None:
            first.launch([*addresses[:2], workspace], workspace + scratch_bytes)
            second.launch([workspace, *addresses[2:]], 0)

        return Call(launch, scratch_bytes + first.workspace_bytes, first.detail)

    name, quota = f"{bare.name}, then a kernel", max(bare.quota // 2 if is_conv else 1, 1)
    return [Family(name, bare.code + epilogue.code, bare.labels, build, quota, epilogue.prepare)]


def _is_matrix_product(conv: Conv) -> bool:
    window = conv.window
    return conv.groups == 1 and set(window.size + window.strides) == {1} and not window.is_padded


def _quota(options: Options) -> int:
    return EXHAUSTIVE_PLANS if options.tuning is Tuning.EXHAUSTIVE else QUICK_PLANS


@cache
def _code(module: str) -> str:
    return inspect.getsource(sys.modules[module])
