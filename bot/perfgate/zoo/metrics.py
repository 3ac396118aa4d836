"""The `metrics` key of `models.yaml` as types. Their docstrings are the help that editors show."""

from enum import StrEnum
from typing import Annotated, Self

from pydantic import BeforeValidator, PositiveInt, model_validator

from perfgate.zoo import spelling
from perfgate.zoo.fields import Arguments, Keyword, Name, OrPercentage, Percentage, Section

LIMITS = {"min", "max", "max_drop"}


class MetricKind(StrEnum):
    """A metric that perfgate computes from the dataset."""

    ACCURACY = "accuracy"
    TOPK = "topk"
    PERPLEXITY = "perplexity"
    RECALL = "recall"


class Better(StrEnum):
    """The way in which a metric improves."""

    HIGHER = "higher"
    LOWER = "lower"


def _kind(value: object) -> object:
    word = spelling.as_keyword(value)
    return MetricKind.TOPK if word in ("top-k", "top_k") else word


_Bound = Annotated[float, OrPercentage]


class Metric(Section):
    """How good the model is at its task. Without any limit, it may drop by 1%."""

    kind: Annotated[MetricKind, BeforeValidator(_kind)] | None = None
    """A built-in metric, computed on every row of the dataset."""
    command: Arguments | None = None
    """Or a program whose last line is like {"value": 0.761}. It can use {model} and {python}."""
    output: Name | None = None
    """The output to score. By default the first."""
    labels: Name | None = None
    """The dataset's array of right answers. By default label, or input_ids for perplexity."""
    mask: Name | None = None
    """The input whose zeros mark padding. By default attention_mask, where its shape fits."""
    k: PositiveInt | None = None
    """How many best classes, or nearest rows, count. By default 5 for topk and 1 for recall."""
    better: Annotated[Better, Keyword] | None = None
    """For a command: higher, the default, or lower."""
    min: _Bound | None = None
    """The lowest value that passes."""
    max: _Bound | None = None
    """The highest value that passes."""
    max_drop: Percentage | None = None
    """How much worse than the base's value it may be, relative to that value, such as 1%."""

    @property
    def lower_is_better(self) -> bool:
        return self.better is Better.LOWER or self.kind is MetricKind.PERPLEXITY

    @property
    def label_array(self) -> str:
        return self.labels or ("input_ids" if self.kind is MetricKind.PERPLEXITY else "label")

    @property
    def definition(self) -> str:
        """What is measured, apart from the limits on it."""
        return self.model_dump_json(exclude=LIMITS, exclude_none=True)

    @model_validator(mode="after")
    def _is_one_whole_metric(self) -> Self:
        if (self.kind is None) == (self.command is None):
            raise ValueError(f"give either `kind` ({', '.join(MetricKind)}) or `command`")
        idle = ["output", "labels", "mask"] if self.command else []
        idle += [] if self.kind in (MetricKind.TOPK, MetricKind.RECALL) else ["k"]
        for key in (key for key in idle if getattr(self, key) is not None):
            raise ValueError(f"`{key}` would do nothing for {self.kind or 'a command'}; remove it")
        is_share = self.kind not in (None, MetricKind.PERPLEXITY)
        if self.kind and self.better is (Better.LOWER if is_share else Better.HIGHER):
            raise ValueError(f"{self.kind} is not better when it is {self.better}; remove `better`")
        if is_share and any(bound and bound > 1 for bound in (self.min, self.max)):
            raise ValueError(f"{self.kind} lies between 0 and 1; write a limit as 0.75 or 75%")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("no value would pass; write a `min` below `max`")
        return self
