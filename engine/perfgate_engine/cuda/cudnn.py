"""Convolution and attention through cuDNN's graph interface."""

import sys
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from types import ModuleType
from typing import Any

from cuda.pathfinder import load_nvidia_dynamic_lib

from perfgate_engine.cuda.device import open_device
from perfgate_engine.ir.types import BFLOAT16, FLOAT16, FLOAT32, Shape
from perfgate_engine.ops.linalg import Attention, Band
from perfgate_engine.ops.window import Conv
from perfgate_engine.plan.library import Activation, LibraryCall
from perfgate_engine.plan.views import Order, View, channels_last
from perfgate_engine.tuning.candidates import Barred, Call, Exhausted

MAX_WORKSPACE_BYTES = 256 << 20
DATA_TYPES = {FLOAT32: "FLOAT", FLOAT16: "HALF", BFLOAT16: "BFLOAT16"}

Describe = Callable[[Any], list[Any]]
"""Adds a computation to a cuDNN graph, and returns its inputs (None if unread) and its output."""


def _import_frontend() -> ModuleType:
    # cuDNN opens these by name, which finds those from wheels only once they are loaded.
    for library in ("cudart", "nvrtc", "cublasLt"):
        load_nvidia_dynamic_lib(library)
    # The frontend imports torch wherever it finds it, which costs seconds and is not needed.
    hidden = "torch" not in sys.modules
    if hidden:
        sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        import cudnn
    finally:
        if hidden:
            del sys.modules["torch"]
    return cudnn  # type: ignore[no-any-return]


cudnn = _import_frontend()
REFUSALS = (cudnn.cudnnGraphNotSupportedError, RuntimeError)


def cudnn_version() -> str:
    return f"{cudnn.backend_version()}/{cudnn.__version__}"


@cache
def cudnn_handle() -> Any:
    handle = cudnn.create_handle()
    cudnn.set_stream(handle=handle, stream=open_device().stream)
    return handle


def handle_address() -> int:
    """For cuDNN's C interface. The frontend 1.26 gives the address itself, and 1.28 wraps it."""
    return int(getattr(cudnn_handle(), "backend_handle", cudnn_handle()))


class Plans:
    """The execution plans that cuDNN's heuristics offer for one computation."""

    def __init__(self, describe: Describe, *, ieee: bool = False, compiled: bool = True) -> None:
        """`ieee` keeps float32 off tensor cores; `compiled` admits plans built by NVRTC."""
        self._describe, self._ieee, self._compiled = describe, ieee, compiled

    def call(self, number: int) -> Call:
        graph, tensors = self._graph
        if number >= graph.get_execution_plan_count():
            raise Exhausted("cuDNN has no plan for it")
        try:
            graph.build_plan_at_index(number)
        except REFUSALS as error:
            raise (Barred if "Deselecting" in str(error) else RuntimeError)(str(error)) from error

        def launch(addresses: Sequence[int], workspace: int) -> None:
            """The frontend 1.28 goes through all plans in Python here, so only time a replay."""
            bound = {x: at for x, at in zip(tensors, addresses, strict=True) if x is not None}
            try:
                graph.execute_plan_at_index(bound, workspace, number, handle=cudnn_handle())
            except cudnn.cudnnGraphNotSupportedError as error:
                raise RuntimeError(str(error)) from error

        workspace_bytes = graph.get_workspace_size_plan_at_index(number)
        return Call(launch, workspace_bytes, graph.get_plan_name_at_index(number))

    @cached_property
    def _graph(self) -> tuple[Any, list[Any]]:
        wide, notes = cudnn.data_type.FLOAT, cudnn.numerical_note
        graph = cudnn.pygraph(
            handle=cudnn_handle(), intermediate_data_type=wide, compute_data_type=wide
        )
        barred = [notes.REDUCED_PRECISION_REDUCTION, notes.NONDETERMINISTIC]
        barred += [notes.TENSOR_CORE, notes.DOWN_CONVERT_INPUTS] * self._ieee
        try:
            tensors = self._describe(graph)
            graph.validate()
            graph.build_operation_graph()
            graph.create_execution_plans([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
            graph.deselect_numeric_notes(barred)
            graph.deselect_workspace_greater_than(MAX_WORKSPACE_BYTES)
            if not self._compiled:
                graph.deselect_behavior_notes([cudnn.behavior_note.RUNTIME_COMPILATION])
            graph.check_support()
        except (*REFUSALS, ValueError) as error:
            raise Exhausted(str(error)) from error
        return graph, tensors


def describe_conv(op: Conv, work: LibraryCall, inputs: Sequence[View], output: View) -> Describe:
    def describe(graph: Any) -> list[Any]:
        tensors = [graph.tensor(*image_axes(view), _data_type(view)) for view in inputs]
        window, lift = op.window, op.window.rank == 1
        y = graph.conv_fprop(
            image=tensors[0],
            weight=tensors[1],
            padding=[0] * lift + list(window.before),
            stride=[1] * lift + list(window.strides),
            dilation=[1] * lift + list(window.dilations),
        )
        # cuDNN's prebuilt kernels match only this order.
        bias, residual = work.addends_among(tensors)
        if residual is not None:
            y = graph.add(a=y, b=residual)
        if bias is not None:
            y = graph.bias(input=y, bias=bias)
        if work.activation is Activation.RELU:
            y = graph.relu(input=y)
        elif work.activation is Activation.RELU6:
            y = graph.relu(input=y, lower_clip=0.0, upper_clip=6.0)
        return [*tensors, _as_output(y, *image_axes(output), output)]

    return describe


def takes_attention(op: Attention, inputs: Sequence[View]) -> bool:
    """Only our own kernels are known to handle a row without keys, or of fills near -3.4e38."""
    q, k, v, *mask = inputs
    if op.cap or not q.dtype == k.dtype == v.dtype:
        return False
    if op.band and (op.band.end < 1 or op.band.start + q.shape[2] > k.shape[2]):
        return False
    return all(
        bias.shape[0] in (1, q.shape[0])
        and bias.dtype == q.dtype
        and (bias.dtype == FLOAT16 or bias.buffer.contents is not None)
        for bias in mask[:1]
    )


def describe_attention(op: Attention, inputs: Sequence[View], output: View) -> Describe:
    def describe(graph: Any) -> list[Any]:
        order = (0, 1, 2, 3)
        tensors = [graph.tensor(*_axes(view, order), _data_type(view)) for view in inputs[:3]]
        for bias in inputs[3:4]:
            held = tuple(n if s else 1 for n, s in zip(bias.shape, bias.strides, strict=True))
            view = View(bias.buffer, held, bias.strides)
            tensors.append(graph.tensor(*_axes(view, order), _data_type(bias)))
        named = dict(zip(("q", "k", "v", "bias"), tensors, strict=False))
        named |= _diagonals(op.band, *(view.shape[2] for view in inputs[:2])) if op.band else {}
        y, _ = graph.sdpa(**named, attn_scale=op.scale, generate_stats=False)
        return [*tensors, *[None] * len(inputs[4:]), _as_output(y, *_axes(output, order), output)]

    return describe


def _diagonals(band: Band, queries: int, keys: int) -> dict[str, Any]:
    """cuDNN measures a band from the diagonal that starts at the top or ends at the bottom."""
    shift = keys - queries if band.end == keys - queries + 1 else 0
    corner = cudnn.diagonal_alignment.BOTTOM_RIGHT if shift else cudnn.diagonal_alignment.TOP_LEFT
    return {
        "diagonal_alignment": corner,
        "diagonal_band_left_bound": shift + 1 - band.start if band.start > 1 - queries else None,
        "diagonal_band_right_bound": band.end - 1 - shift,
    }


def image_axes(view: View) -> tuple[list[int], list[int]]:
    """The extents and strides of a channels-last view. A line becomes an image of one row."""
    shape, strides = view.shape, view.strides
    if len(shape) == 3:
        shape, strides = _with_row(shape, 1), _with_row(strides, 0)
    return _axes(View(view.buffer, shape, strides), channels_last(len(shape)))


def _with_row(values: Shape, row: int) -> Shape:
    return (*values[:2], row, *values[2:])


def _axes(view: View, order: Order) -> tuple[list[int], list[int]]:
    """cuDNN tells layouts apart by strides, so axes of extent 1 get those of a packed tensor."""
    strides, packed = list(view.strides), 1
    for axis in reversed(order):
        if view.shape[axis] == 1:
            strides[axis] = packed
        packed = max(packed, strides[axis] * view.shape[axis])
    return list(view.shape), strides


def _as_output(tensor: Any, shape: list[int], strides: list[int], view: View) -> Any:
    return (
        tensor.set_output(True).set_dim(shape).set_stride(strides).set_data_type(_data_type(view))
    )


def _data_type(view: View) -> Any:
    return getattr(cudnn.data_type, DATA_TYPES[view.dtype])
