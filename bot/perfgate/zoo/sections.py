"""The mappings under a model's keys. Their docstrings are the help that editors show."""

from enum import StrEnum
from typing import Annotated, Self

from pydantic import Field, PlainSerializer, PlainValidator, model_validator

from perfgate.records import Comparison
from perfgate.units import parse_bytes, parse_duration_ms
from perfgate.zoo.fields import (
    Keyword,
    Name,
    NonEmpty,
    Number,
    OrPercentage,
    Percentage,
    PortablePath,
    Section,
    Size,
    one_or_more,
)

_Share = Annotated[float, Field(ge=0), OrPercentage]
_Duration = Annotated[
    float,
    PlainValidator(parse_duration_ms, json_schema_input_type=str),
    PlainSerializer(lambda ms: f"{ms}ms"),
]
_Bytes = Annotated[
    int,
    PlainValidator(parse_bytes, json_schema_input_type=str),
    PlainSerializer(lambda count: f"{count}B"),
]


class Padding(StrEnum):
    """The end of a mask's rows that holds the zeros."""

    RIGHT = "right"
    LEFT = "left"


class InputSpec(Section):
    """How to make one input. Without any key it is filled with seeded values."""

    shape: tuple[Size, ...] | None = None
    """The whole shape, where the model leaves dimensions free."""
    range: tuple[Number, Number] | None = None
    """Uniform values from the first number up to, but without, the second."""
    padding: Annotated[Padding, Keyword] | None = None
    """A mask: rows of ones, of seeded lengths, padded with zeros at this end."""
    fill: Annotated[tuple[Number, ...], NonEmpty, one_or_more(float)] | None = None
    """One value for every element, or a list of values for the last axis."""
    file: PortablePath | None = None
    """A .npy, .npz or .pb file with the values, relative to the zoo."""

    @model_validator(mode="after")
    def _has_one_kind_of_values(self) -> Self:
        kinds = ("range", "padding", "fill", "file")
        given = [kind for kind in kinds if getattr(self, kind) is not None]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} each give the values; keep one")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("the range is empty; write [LOW, HIGH] with LOW below HIGH")
        return self


class OutputSpec(Section):
    """How to judge one output."""

    compare: Annotated[Comparison, Keyword] = Comparison.TENSOR
    """The comparison, where the error of the whole tensor would mislead."""
    mask: Name | None = None
    """The input whose zeros mark padding. By default attention_mask, where its shape fits."""


class Tolerance(Section):
    """Accuracy limits. One that is left out follows from the precision."""

    l2: _Share | None = None
    """The largest relative L2 error of a float output."""
    worst: _Share | None = None
    """The largest error of one element, over the output's largest magnitude."""
    mismatch: Annotated[float, Field(ge=0, le=1), OrPercentage] | None = None
    """The share of an integer output's elements, or of top classes, that may differ."""
    kl: Annotated[float, Field(ge=0)] | None = None
    """For `compare: logits`: the largest mean KL divergence, in nats. By default 0.02."""
    cosine: Annotated[float, Field(ge=0, le=1), OrPercentage] | None = None
    """For `compare: cosine`: the least mean cosine. By default 0.98."""


class Thresholds(Section):
    """How much each cost may grow before the gate fails. Most may double by default."""

    compile_time: Percentage | None = None
    """The time to load the model, compiling and tuning included."""
    peak_memory: Percentage | None = None
    """The most device memory in use at once."""
    steps: Percentage | None = None
    """The number of steps in the engine's plan."""
    p99: Percentage | None = None
    """The 99th percentile of a run's time."""
    whole_call: Percentage | None = None
    """The time of a call from the caller's arrays and back, with the copies."""
    soak_memory: Percentage | None = None
    """The memory of one instance, from early to late in a soak. By default 0%."""
    soak_time: Percentage | None = None
    """The time of a call at the end of a soak, over a fresh instance's. By default 25%."""


class Budgets(Section):
    """The most that a case may take, whatever the base takes."""

    p50: _Duration | None = None
    """The time of a typical run, such as 20 ms."""
    p99: _Duration | None = None
    """The 99th percentile of a run's time."""
    size: _Bytes | None = None
    """The model's file with its external data, such as 25 MB."""
    peak_memory: _Bytes | None = None
    """The most memory in use at once, such as 500 MiB."""
