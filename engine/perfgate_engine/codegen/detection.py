"""Specialise the kernels of detectors: they list places, and suppress and cut out boxes."""

import math

from perfgate_engine.codegen.schedule import power_of_two
from perfgate_engine.codegen.source import MAX_THREADS, WARP, Kernel, specialised
from perfgate_engine.ir.types import compute_dtype
from perfgate_engine.ops.indexing import LastWriters
from perfgate_engine.ops.pointwise import ADD
from perfgate_engine.ops.sampling import RoiAlign
from perfgate_engine.ops.selection import Places, Suppress
from perfgate_engine.plan.placement import Detection
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import VECTOR_BYTES

SAMPLING_THREADS = 256
MAX_LISTING_BLOCKS = 48
"""Each of them reads the whole input, so more would wait for the L2 cache."""


def detection_kernel(step: Step, op: Detection) -> Kernel:
    match op:
        case Places():
            return _places(step)
        case LastWriters():
            return _last_writers(step, op)
        case Suppress():
            return _suppress(step, op)
        case RoiAlign():
            return _roi_align(step, op)


def _places(step: Step) -> Kernel:
    (extent,) = step.inputs[0].shape
    threads = _threads_for(-(-extent // VECTOR_BYTES))
    at_once = threads * VECTOR_BYTES
    stretch = -(-extent // (at_once * MAX_LISTING_BLOCKS)) * at_once
    numbers = {"Extent": extent, "Stretch": stretch, "Threads": threads}
    return Kernel(specialised("places", {}, numbers, {}), -(-extent // stretch), threads)


def _last_writers(step: Step, op: LastWriters) -> Kernel:
    (updates,) = step.inputs[0].shape
    threads = _threads_for(max(updates, op.extent))
    stretch = max(-(-op.extent // MAX_LISTING_BLOCKS), threads * VECTOR_BYTES)
    numbers = {"Extent": op.extent, "Updates": updates, "Stretch": stretch, "Threads": threads}
    body = specialised("last_writers", {"I": step.inputs[0].dtype}, numbers, {})
    return Kernel(body, -(-op.extent // stretch), threads)


def _suppress(step: Step, op: Suppress) -> Kernel:
    images, classes, boxes = step.inputs[1].shape
    threads = _threads_for(boxes)
    numbers = {"Classes": classes, "Boxes": boxes, "Capacity": op.capacity, "Threads": threads}
    return Kernel(specialised("suppress", {}, numbers, {}), images * classes, threads)


def _roi_align(step: Step, op: RoiAlign) -> Kernel:
    x, size = step.inputs[0], step.root.size
    batch, channels, height, width = x.shape
    lanes = math.gcd(channels, VECTOR_BYTES // x.dtype.itemsize)
    types = {"T": x.dtype, "Wide": compute_dtype(x.dtype), "Corner": step.inputs[1].dtype}
    numbers = {
        "Batch": batch,
        "Channels": channels,
        "Height": height,
        "Width": width,
        "Rows": op.bins[0],
        "Columns": op.bins[1],
        "Samples": op.samples,
        "MostDown": op.most_samples(height),
        "MostAcross": op.most_samples(width),
        "IsMean": op.combine is ADD,
        "Size": size,
        "Lanes": lanes,
        "Threads": SAMPLING_THREADS,
    }
    blocks = -(-size // (lanes * SAMPLING_THREADS))
    return Kernel(specialised("roi_align", types, numbers, {}), blocks, SAMPLING_THREADS)


def _threads_for(items: int) -> int:
    """A power of two, with a thread for each item if a block has that many."""
    return min(max(power_of_two(items), WARP), MAX_THREADS)
