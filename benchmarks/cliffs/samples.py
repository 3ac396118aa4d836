"""Inputs for trained models. On noise, a text detector gives only zeros to compare."""

import argparse
import inspect
import textwrap

import numpy as np
from PIL import Image, ImageDraw

from perfgate_engine.ir.types import Array

_TEXT = inspect.getsource(argparse)
_LINE_PIXELS = 48


def sound(*shape: int) -> Array:
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def pages(count: int, height: int, width: int) -> Array:
    """Black print on white, between -1 and 1."""
    image = Image.new("RGB", (width, count * height), "white")
    lines = textwrap.wrap(" ".join(_TEXT.split()), width // 20)
    for top, line in zip(range(0, image.height, _LINE_PIXELS), lines, strict=False):
        ImageDraw.Draw(image).text((8, top + 6), line, "black", font_size=30)
    pixels = np.asarray(image, np.float32).reshape(count, height, width, 3)
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2)) / 127.5 - 1


def file_bytes(count: int, length: int) -> Array:
    return np.resize(np.frombuffer(_TEXT.encode(), np.uint8), (count, length)).astype(np.int32)
