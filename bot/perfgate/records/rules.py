"""How a zoo wants a case to be judged."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from perfgate.records.budgets import Budget, Budgeted
from perfgate.records.costs import Cost, CostLimit
from perfgate.records.fields import Amount, record
from perfgate.records.metrics import MetricRule

# The hub's int8 MiniLM has a mean cosine of 0.989 with its original, on real sentences.
DEFAULT_KL = 0.02
DEFAULT_COSINE = 0.98
DEFAULT_SUITE_THRESHOLD = 0.01


class Comparison(StrEnum):
    """How one output is compared with its reference."""

    TENSOR = "tensor"
    CHANNELS = "channels"
    TOPK = "topk"
    LOGITS = "logits"
    COSINE = "cosine"
    BOXES = "boxes"
    IGNORE = "ignore"

    @property
    def is_averaged(self) -> bool:
        """Whether its limit is on a mean over all rows, and says how far a model may move."""
        return self in (Comparison.LOGITS, Comparison.COSINE)


@record
class OutputRule:
    """`mask` names the input whose zeros mark this output's padding."""

    name: str
    compare: Comparison
    mask: str | None = None


@record
class Rules:
    """How a zoo wants one case judged, with every default filled in (`judge.rules_of`).

    `threshold` is a share of the rate (0.03 is 3%). `l2`, `worst` and `mismatch` limit the
    `OutputError` fields of those names. An output that `outputs` omits is compared as a tensor.
    A cost that `cost_limits` omits has its default. `given_limits` names those of the three that
    the zoo sets; the others follow the precision, and widen for a file that rounds more.
    `kl` and `cosine` limit the fields of those names, the second from below.
    `epsilon` is the relative size of one rounding, in the type that the case computes in.
    `suite_threshold` is its zoo's, for the mean change of all cases.
    """

    threshold: Annotated[float, Field(gt=0, lt=1)]
    l2: Amount
    worst: Amount
    mismatch: Amount = 0.0
    outputs: tuple[OutputRule, ...] = ()
    accuracy: bool = True
    gate: bool = True
    cost_limits: tuple[CostLimit, ...] = ()
    budgets: tuple[Budget, ...] = ()
    reference: str | None = None
    given_limits: tuple[str, ...] = ()
    epsilon: Amount = 2**-24
    kl: Amount = DEFAULT_KL
    cosine: float = DEFAULT_COSINE
    metrics: tuple[MetricRule, ...] = ()
    suite_threshold: Annotated[float, Field(gt=0, lt=1)] = DEFAULT_SUITE_THRESHOLD

    def budget(self, name: Budgeted) -> float | None:
        return next((each.limit for each in self.budgets if each.name is name), None)

    def limit(self, cost: Cost) -> float | None:
        return next((each.growth for each in self.cost_limits if each.cost is cost), None)

    def comparison(self, output: str) -> Comparison:
        return next((rule.compare for rule in self._rules_for(output)), Comparison.TENSOR)

    def mask(self, output: str) -> str | None:
        return next((rule.mask for rule in self._rules_for(output)), None)

    def _rules_for(self, output: str) -> list[OutputRule]:
        """An item, such as `boxes[3]`, follows its sequence's rule unless it has its own."""
        names = (output, output.partition("[")[0])
        return [rule for name in names for rule in self.outputs if rule.name == name]
