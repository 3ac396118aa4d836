"""Primitives that read an image between its cells, as often as the data asks."""

from dataclasses import dataclass

import numpy as np

from perfgate_engine.ir.graph import Op
from perfgate_engine.ir.types import INT64, Array, Shape, TensorType, is_float
from perfgate_engine.ops.pointwise import ADD, Pointwise


@dataclass(frozen=True)
class RoiAlign(Op):
    """Cut each box into bins, and combine bilinear samples of the image in each bin.

    It reads images [batch, channels, height, width], boxes [count, 4] as (left, top, width,
    height) in cells, and each box's image. A sample more than a cell outside the image is zero.
    """

    combine: Pointwise
    """ADD gives the samples' mean. MAX gives the largest weighted neighbour of any of them."""
    bins: Shape
    samples: int
    """Along each side of a bin. With 0, as many as the side is long in cells."""

    def infer(self, *inputs: TensorType) -> TensorType:
        x, boxes, images = inputs
        is_image = len(x.shape) == 4 and is_float(x.dtype) and min(self.bins) > 0
        if not is_image or boxes != TensorType(x.dtype, (images.size, 4)) or images.dtype != INT64:
            raise ValueError(f"cannot cut {boxes} of {images} out of {x}")
        return TensorType(x.dtype, (images.size, x.shape[1], *self.bins))

    def most_samples(self, extent: int) -> int:
        """Of one side. They lie over half a cell apart, so no more come near the image."""
        return self.samples or 2 * extent + 8

    def evaluate(self, *inputs: Array) -> Array:
        x, boxes, images = inputs
        # Beyond a count, boxes repeat.
        keys = np.column_stack([boxes, images])
        _, firsts, copies = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        boxes, images = boxes[firsts], images[firsts]
        pixels = np.ascontiguousarray(np.moveaxis(x, 1, -1))
        result = np.zeros((len(boxes), *self.bins, x.shape[1]), x.dtype)
        for pooled, (left, top, width, height), image in zip(result, boxes, images, strict=True):
            rows, down, tall = self._taps(top, height, self.bins[0], x.shape[2])
            columns, across, wide = self._taps(left, width, self.bins[1], x.shape[3])
            cells = pixels[image][rows[:, None, :, None], columns[None, :, None, :]]
            cells *= (down[:, None, :, None] * across[None, :, None, :])[..., None]
            if cells.size:
                is_mean = self.combine is ADD
                pooled[:] = cells.sum((2, 3)) / (tall * wide) if is_mean else cells.max((2, 3))
        return np.moveaxis(result[copies.ravel()], -1, 1)

    def _taps(
        self, start: Array, length: Array, bins: int, extent: int
    ) -> tuple[Array, Array, Array]:
        """Along one axis: cells and weights as [bins, taps], and the samples in a bin."""
        size = length / bins
        count = np.asarray(self.samples or np.ceil(size), size.dtype)
        taken = int(np.fmin(np.fmax(count, 0), self.most_samples(extent)))
        starts = (start + np.arange(bins, dtype=size.dtype) * size)[:, None]
        skipped = np.fmin(np.fmax(np.floor((-1 - starts) * count / size) - 2, 0), count - taken)
        places = starts + (skipped + np.arange(taken, dtype=size.dtype) + 0.5) * size / count
        is_near = (places >= -1) & (places <= extent)
        places = np.where(is_near, places.clip(0, extent - 1), 0)
        low = np.floor(places)
        cells = np.hstack([low, np.minimum(low + 1, extent - 1)]).astype(INT64)
        return cells, np.hstack([(1 - (places - low)) * is_near, places - low]), count
