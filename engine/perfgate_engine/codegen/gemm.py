"""A convolution or a matrix product as an implicit GEMM.

A row is an output pixel, and the depth runs over the window's cells and their channels. A matrix
product is an image of one line.
"""

import math
from dataclasses import dataclass, replace

from perfgate_engine.codegen.emitter import INT_LIMIT
from perfgate_engine.codegen.result import operand_functions, result_functions
from perfgate_engine.ir.graph import Node, upstream
from perfgate_engine.ir.types import BYTES, HALVES, DType, Shape, compute_dtype
from perfgate_engine.ops.linalg import MatMul
from perfgate_engine.ops.window import Conv
from perfgate_engine.plan.layout import as_pixels
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import VECTOR_BYTES, VECTOR_HALVES, View


@dataclass(frozen=True)
class Geometry:
    """The kernels' constants, under their names. Rows and columns are those of one GEMM."""

    Rows: int
    Columns: int
    Channels: int
    Width: int
    OutWidth: int
    XPixel: int
    WStride: int
    ByColumns: bool = True
    Batches: int = 1
    Groups: int = 1
    Height: int = 1
    OutHeight: int = 1
    WindowHeight: int = 1
    WindowWidth: int = 1
    StrideY: int = 1
    StrideX: int = 1
    DilationY: int = 1
    DilationX: int = 1
    PadY: int = 0
    PadX: int = 0

    @property
    def depth(self) -> int:
        return self.WindowHeight * self.WindowWidth * self.Channels


@dataclass(frozen=True)
class Gemm:
    geometry: Geometry
    x: View
    w: View
    numbers: tuple[int, int]
    """Of the two among the step's inputs."""
    sums: DType

    @property
    def types(self) -> dict[str, DType]:
        return {"X": self.x.dtype, "W": self.w.dtype, "Sum": self.sums}

    @property
    def has_constant_weights(self) -> bool:
        return self.w.buffer.contents is not None


def gemm_of(step: Step) -> Gemm | None:
    """None unless the operands lie in whole vectors of 8 or 16 bits."""
    anchor = step.anchor
    assert anchor
    sources = operand_source(step), anchor.inputs[1]
    if isinstance(anchor.op, MatMul) and any(x.is_computed for x in anchor.inputs):
        return None
    x, w = (step.views[source] for source in sources)
    if x.dtype.itemsize != w.dtype.itemsize or (isinstance(anchor.op, Conv) and not as_pixels(x)):
        return None
    if x.dtype not in (*HALVES, *BYTES) or not has_short_offsets(step):
        return None
    if isinstance(anchor.op, MatMul) and x.strides[-1] == 1:
        found = _matrix_geometry(x, w)
    elif isinstance(anchor.op, Conv) and anchor.op.window.rank <= 2 and x.strides[1] == 1:
        found = _conv_geometry(anchor.op, x, w, anchor.shape)
    else:
        return None
    batch_strides = (*x.strides[:-2], *w.strides[:-2]) if found.Batches > 1 else ()
    whole = math.gcd(found.Channels, found.XPixel, found.WStride, *batch_strides)
    aligned = x.alignment == w.alignment == VECTOR_BYTES and found.Columns % VECTOR_HALVES == 0
    if not aligned or whole * x.dtype.itemsize % VECTOR_BYTES:
        return None
    first, second = map(list(step.views).index, sources)
    return Gemm(found, x, w, (first, second), compute_dtype(anchor.dtype))


def operand_source(step: Step) -> Node:
    """The input that the left operand is, or that its operand graph works on."""
    assert step.anchor
    operand = step.anchor.inputs[0]
    loaded = (x for x in upstream([operand]) if x in step.views)
    return min(loaded, key=lambda x: step.views[x].buffer.contents is not None)


def region_functions(step: Step, lanes: int) -> tuple[str, str]:
    return result_functions(step, lanes), operand_functions(step, operand_source(step))


def has_short_offsets(step: Step) -> bool:
    spans = (view.span for view in step.places)
    return max(*spans, *(node.size for node in step.body.nodes)) < INT_LIMIT


def _matrix_geometry(x: View, w: View) -> Geometry:
    *batch, rows, depth = x.shape
    by_columns = w.strides[-2] == 1
    return Geometry(
        Rows=rows,
        Columns=w.shape[-1],
        Channels=depth,
        Width=rows,
        OutWidth=rows,
        XPixel=x.strides[-2] if rows > 1 else depth,
        WStride=w.strides[-1 if by_columns else -2],
        ByColumns=by_columns,
        Batches=math.prod(batch),
    )


def _conv_geometry(op: Conv, x: View, w: View, result: Shape) -> Geometry:
    window, pixels = op.window, as_pixels(x)
    assert pixels
    geometry = Geometry(
        Rows=math.prod(result) // result[1],
        Columns=w.shape[0] // op.groups,
        Channels=w.shape[1],
        Width=x.shape[-1],
        OutWidth=result[-1],
        XPixel=pixels.strides[1] or x.shape[1],
        WStride=math.prod(w.shape[1:]),
        Groups=op.groups,
        WindowWidth=window.size[-1],
        StrideX=window.strides[-1],
        DilationX=window.dilations[-1],
        PadX=window.before[-1],
    )
    if window.rank == 1:
        return geometry
    return replace(
        geometry,
        Height=x.shape[2],
        OutHeight=result[2],
        WindowHeight=window.size[0],
        StrideY=window.strides[0],
        DilationY=window.dilations[0],
        PadY=window.before[0],
    )
