"""A step's attention, as the sizes and strides that `softmax.cuh` asks for."""

from collections.abc import Mapping
from dataclasses import dataclass

from perfgate_engine.codegen.source import specialised, template
from perfgate_engine.ops.linalg import SPAN_BITS, Attention, Band
from perfgate_engine.plan.layout import FEW_ROWS
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import View

CACHED_BYTES = 12 << 20
"""Keys and values of this size stay in the L2 cache of any card, beside queries and results."""

AXES = ("Batch", "Head", "Line", "Column")


@dataclass(frozen=True)
class Problem:
    op: Attention
    q: View
    k: View
    v: View
    y: View
    bias: View | None = None
    spans: View | None = None

    @staticmethod
    def of(step: Step) -> "Problem":
        op = step.root.op
        assert isinstance(op, Attention)
        q, k, v, *mask = step.inputs
        return Problem(op, q, k, v, step.output, *mask)

    @property
    def queries(self) -> int:
        return self.q.shape[2]

    @property
    def keys(self) -> int:
        return self.k.shape[2]

    @property
    def width(self) -> int:
        return self.q.shape[3]

    @property
    def value_width(self) -> int:
        return self.v.shape[3]

    @property
    def group(self) -> int:
        """The heads of queries that share one of keys."""
        return self.q.shape[1] // self.k.shape[1]

    @property
    def has_few_rows(self) -> bool:
        return self.queries * self.group <= FEW_ROWS

    def row_blocks(self, rows: int, fold: int) -> int:
        """How many blocks of so many rows there are, with `fold` heads in each matrix."""
        batch, heads = self.q.shape[:2]
        return batch * heads // fold * -(-self.queries * fold // rows)

    def source(
        self, name: str, fold: int, tile: Mapping[str, int], macros: Mapping[str, str] = {}
    ) -> str:
        views = {"Q": self.q, "K": self.k, "V": self.v, "Y": self.y}
        masks = {"Bias": self.bias, "Spans": self.spans}
        band = self.op.band or Band(-self.queries, self.keys)
        numbers = {
            "Scale": float(self.op.scale),
            "Cap": float(self.op.cap),
            "Batches": self.q.shape[0],
            "MaskBatches": (self.bias or self.q).shape[0],
            "Heads": self.q.shape[1],
            "KeyHeads": self.k.shape[1],
            "Fold": fold,
            "Together": self._together(fold),
            "Queries": self.queries,
            "Keys": self.keys,
            "Width": self.width,
            "ValueWidth": self.value_width,
            "IsBanded": self.op.band is not None,
            "BandStart": band.start,
            "BandEnd": band.end,
            "HasBias": self.bias is not None,
            "HasSpans": self.spans is not None,
            "SpanBits": SPAN_BITS,
            "BiasInPairs": self._has_bias_in_pairs(),
        }
        for prefix, view in (views | masks).items():
            strides = view.strides if view else (0,) * len(AXES)
            numbers |= {prefix + axis: n for axis, n in zip(AXES, strides, strict=True)}
        typed = {"T": self.q, "Key": self.k, "Value": self.v, "Bias": self.bias or self.q}
        types = {alias: view.dtype for alias, view in typed.items()}
        given = ["const Bias* bias"] * bool(self.bias) + ["const int64* spans"] * bool(self.spans)
        parameters = ["const T* q", "const Key* k", "const Value* v", *given, "T* y"]
        is_split = tile.get("Splits", 1) > 1
        macros = {
            "PARAMETERS": ", ".join(parameters + ["float* workspace"] * is_split),
            "MASK": ", ".join(name.lower() if view else "nullptr" for name, view in masks.items()),
            "WORKSPACE": "workspace" if is_split else "(float*)nullptr",
            **macros,
        }
        shared = template("attention/softmax")
        return specialised(f"attention/{name}", types, {**numbers, **tile}, macros, shared)

    def _together(self, fold: int) -> int:
        """The matrices whose blocks of rows are ordered as one. Without a mask, all are as long."""
        if not (self.op.band or self.spans):
            return 1
        head_bytes = self.keys * (self.width + self.value_width) * self.k.dtype.itemsize
        matrices = self.q.shape[0] * self.q.shape[1] // fold
        sections = -(-matrices * fold * head_bytes // (CACHED_BYTES * self.group))
        return -(-matrices // sections)

    def _has_bias_in_pairs(self) -> bool:
        if not (bias := self.bias):
            return False
        numbers = (self.keys, bias.alignment // bias.dtype.itemsize, *bias.strides[:3])
        return bias.strides[3] == 1 and not any(n % 2 for n in numbers)


def padded(extent: int) -> int:
    """Tensor cores multiply 16 deep."""
    return -(-extent // 16) * 16


def even_tile(extent: int, longest: int) -> int:
    """The shortest tile that needs no more tiles than the longest does."""
    return padded(-(-extent // -(-extent // longest)))
