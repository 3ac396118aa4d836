"""Fourier transforms, as products with their matrices, and the mel filter bank."""

import numpy as np
from onnx import TensorProto

from perfgate_engine.builder import axis_of
from perfgate_engine.errors import UnsupportedError
from perfgate_engine.frontend.context import Context, Int
from perfgate_engine.frontend.converters.windows import read_window
from perfgate_engine.frontend.registry import converts
from perfgate_engine.frontend.tensors import dtype_of
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import FLOAT64, Array

MAX_MATRIX_SIZE = 1 << 24
"""Inputs times outputs of a transform: 4,096 points, whose complex matrix takes 512 MB."""


@converts("DFT", since=17, in_fp32=True)
def fourier_transform(
    b: Context,
    x: Node,
    length: Node | None = None,
    axis: Int | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Node:
    default_axis = -2 if b.opset >= 20 else 1
    along = axis_of(x, default_axis if axis is None else b.integer(axis))
    given = x.shape[along]
    points = b.integer(length) if length else 2 * (given - 1) if inverse and onesided else given
    y = _transform(b, b.move_axis(x, along, -2), points, bool(inverse), bool(onesided))
    return b.move_axis(y, -2, along)


@converts("STFT", in_fp32=True)
def short_time_transform(
    b: Context,
    x: Node,
    step: Node,
    window: Node | None = None,
    length: Node | None = None,
    *,
    onesided: int = 1,
) -> Node:
    x = b.unsqueeze(x, -1) if x.rank == 2 else x
    points = window.size if window else b.integer(length or x.shape[1])
    frames = b.unfold(b.swap_last_axes(x), read_window(x.shape[1:2], [points], b.ints(step)))
    return _transform(
        b,
        b.move_axis(b.mul(frames, window) if window else frames, 1, -1),
        points,
        False,
        bool(onesided),
    )


def _transform(b: Context, x: Node, points: int, inverse: bool, onesided: bool) -> Node:
    """Along the last axis but one. The last holds the real part, and perhaps the imaginary."""
    half = points // 2 + 1
    x = b.slice(x, -2, 0, half if inverse and onesided else points)
    *batch, inputs, parts = x.shape
    outputs = half if onesided and not inverse else points
    if inputs * outputs > MAX_MATRIX_SIZE:
        raise UnsupportedError(f"a transform of {points} points is too long")
    turns = np.outer(np.arange(inputs), np.arange(outputs)) % points
    angles = np.arange(points) * (2 if inverse else -2) * np.pi / points
    cos, sin = (f(angles)[turns] for f in (np.cos, np.sin))
    rows = [np.stack([cos, sin], -1), np.stack([-sin, cos], -1)][:parts]
    matrix: Array = np.stack(rows, 1) / (points if inverse else 1)
    if inverse and onesided:
        # Every frequency but the first and a middle one also stands for its mirror image.
        copies = np.where(np.arange(inputs) * 2 % points, 2, 1)
        matrix = matrix[..., :1] * copies.reshape(-1, 1, 1, 1)
    weights = b.constant(matrix.reshape(inputs * parts, -1))
    # A plain sum errs more than an FFT does, and doubles make up for it.
    y = b.matmul(b.reshape(b.cast(x, FLOAT64), (*batch, 1, inputs * parts)), weights)
    return b.reshape(b.cast(y, x.dtype), (*batch, *matrix.shape[2:]))


@converts("MelWeightMatrix")
def mel_weight_matrix(
    b: Context,
    bands: Node,
    length: Node,
    sample_rate: Node,
    low_hz: Node,
    high_hz: Node,
    *,
    output_datatype: int = TensorProto.FLOAT,
) -> Node:
    """Triangles whose corners are evenly spaced in mels, and then moved down to whole bins."""
    count, points = b.integer(bands) + 2, b.integer(length)
    low, high = (2595 * np.log10(1 + b.number(edge) / 700) for edge in (low_hz, high_hz))
    corners_hz = 700 * (10 ** (np.linspace(low, high, count, endpoint=False) / 2595) - 1)
    corners = (points + 1) * corners_hz // b.integer(sample_rate)
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    bins = np.arange(points // 2 + 1)[:, None]
    rising = (bins - left) / np.maximum(peak - left, 1)
    falling = (right - bins) / np.maximum(right - peak, 1)
    weights = np.select([bins < peak, bins > peak], [rising, falling], 1).clip(0)
    return b.constant(weights, dtype_of(output_datatype))
