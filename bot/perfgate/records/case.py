"""What was measured for one case: raw numbers only, before any limit is applied."""

from dataclasses import field
from enum import StrEnum
from typing import Annotated

from pydantic import AwareDatetime, Field

from perfgate.records.budgets import Budget, Budgeted
from perfgate.records.causes import FaultSearch, Slowdown
from perfgate.records.costs import Cost, CostLimit, Soak, Usage
from perfgate.records.fields import (
    NOT_STORED,
    Amount,
    CommitHash,
    Count,
    LatencyMs,
    Ordinal,
    Rate,
    record,
)
from perfgate.records.metrics import MetricPairing, MetricRule, MetricValue


class Role(StrEnum):
    BASE = "base"
    HEAD = "head"


# The hub's int8 MiniLM has a mean cosine of 0.989 with its original, on real sentences.
DEFAULT_KL = 0.02
DEFAULT_COSINE = 0.98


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


@record
class Observation:
    """One freshly loaded instance: the time of one run in each of its bursts, in order.

    One call of a `command` is an observation with a single burst. `cut_short` says that time ran
    out before it was clear whose the stalls were, so that all of them count.
    """

    latencies_ms: Annotated[tuple[LatencyMs, ...], Field(min_length=1)]
    cut_short: bool = False


@record
class Pair:
    """A fresh instance of each side.

    If `interleaved`, the two took turns and burst i of one was adjacent to burst i of the other.
    Otherwise they did not both fit in memory, and one ran after the other.
    """

    base: Observation
    head: Observation
    interleaved: bool = True


class Trouble(StrEnum):
    """The kinds of failure that measuring treats in a way of their own."""

    OUT_OF_MEMORY = "out_of_memory"
    FULL_DISK = "full_disk"
    DEVICE = "device"
    MODEL = "model"  # the engine refuses it, and says why


@record
class Failure:
    """Why something gave no result: one line of `cause`, and the end of its raw `log`.

    `foreign_code` says that the side was stopped, since it would have run code that is not its own.
    """

    cause: str
    log: str = ""
    foreign_code: bool = False
    trouble: Annotated[Trouble | None, NOT_STORED] = field(default=None, compare=False)


class Doubt(StrEnum):
    """Why an output's values were not compared."""

    EMPTY = "empty"
    RANDOM = "random"


@record
class OutputError:
    """How far one output is from what it was compared with (`judge.compare_outputs`).

    `l2` is the relative L2 error, `worst` the largest error over the largest magnitude, and
    `mismatch` the share of integers, rankings or boxes that differ; each is None where it does not
    apply. `problem` is a fault that no tolerance excuses, such as a wrong shape or a new NaN.
    `detail` is the L2 error of what is small in the output, and `response` that of the difference
    which other inputs make. `control` is the `l2` of the base's code on the same file and inputs.
    `kl` and `cosine` are means over that many `vectors`; `worst` is then the worst row's distance.
    `rank` is the output's, where the problem is its shape.
    """

    name: str
    compare: Comparison = Comparison.TENSOR
    l2: Amount | None = None
    worst: Amount | None = None
    mismatch: Amount | None = None
    detail: Amount | None = None
    response: Amount | None = None
    control: Amount | None = None
    kl: Amount | None = None
    cosine: float | None = None
    vectors: Count | None = None
    problem: Annotated[str, Field(min_length=1)] | None = None
    doubt: Doubt | None = None
    rank: Annotated[Count | None, NOT_STORED] = field(default=None, compare=False)


class Quantisation(StrEnum):
    """How a model file rounds its activations to integers."""

    STATIC = "static"
    DYNAMIC = "dynamic"  # with scales that follow each input


class HalfFloat(StrEnum):
    """The 16-bit type that a model file computes in, named as the precision is."""

    FP16 = "fp16"
    BF16 = "bf16"


@record
class AccuracyCheck:
    """One side's outputs against that side's reference, on one set of inputs.

    `inputs` names the set ("seed 0", "zeros"), and joins the base's check with head's.
    `reference_shift` compares a spoiled copy of the reference with it: its outputs for other
    inputs, or else shuffled. It is empty where that was not tried. If the reference broke, only
    `reference_failure` is set. `quantisation` and `half_float` are what the limits allow for.
    `rows` counts those of the zoo's input files, and `unreached` names what no input reached.
    """

    inputs: str = "seed 0"
    errors: tuple[OutputError, ...] = ()
    reference_shift: tuple[OutputError, ...] = ()
    reference_failure: Failure | None = None
    quantisation: Quantisation | None = None
    half_float: HalfFloat | None = None
    rows: Count = 0
    unreached: tuple[str, ...] = ()


class ModelOrigin(StrEnum):
    """What ties a side's model file to that side's commit."""

    TRACKED = "tracked"  # git holds the file
    PINNED = "pinned"  # a checksum, a hub revision or a recipe decides its content
    UNPINNED = "unpinned"  # nothing does, so what the base really had is unknown


@record
class InputShape:
    name: str
    shape: tuple[Count, ...]


@record
class HostStep:
    """A step of the engine's plan that leaves the device, its ONNX nodes, and its time."""

    description: str
    nodes: tuple[str, ...] = ()
    ms: Amount | None = None


@record
class Plan:
    """The size of the engine's compiled plan."""

    steps: Count
    host_steps: tuple[HostStep, ...] = ()
    arena_bytes: Count = 0


@record
class SideRun:
    """One case on one side. Whatever is unknown or does not apply keeps its default.

    `rules` are those of this side's own zoo; the judge chooses between the sides'.
    `device` is what a command or a provider runs on, and `runtime` what the side's own interpreter
    imports; each is None where the run's environment says it.
    `failure` is set if the side could not fetch, load or run the model, at any point. Without
    `prepared`, it failed before any of its code ran. `crashes` ended its earlier `attempts`.
    `accuracy` is empty where no check was made. The base needs one only if head's fails.
    `observations` are those made outside pairs: for a screen, a baseline or a sweep.
    `computes_in` names the number types that the case's precision does not, such as "int8".
    `fingerprint` covers model, inputs, all code that runs, options and library versions.
    `usages` has the costs of each instance that was loaded beside the other side's.
    """

    backend: str
    rules: Rules
    threads: Ordinal = 1
    device: str | None = None
    runtime: str | None = None
    inputs: tuple[InputShape, ...] = ()
    computes_in: tuple[str, ...] = ()
    model_sha256: str | None = None
    model_bytes: Count | None = None
    reference_bytes: Count | None = None
    model_origin: ModelOrigin | None = None
    fingerprint: str | None = None
    compile_s: Amount | None = None
    plan: Plan | None = None
    failure: Failure | None = None
    prepared: bool = True
    crashes: tuple[Failure, ...] = ()
    attempts: Ordinal = 1
    accuracy: tuple[AccuracyCheck, ...] = ()
    observations: tuple[Observation, ...] = ()
    usages: tuple[Usage, ...] = ()
    soaks: tuple[Soak, ...] = ()
    metrics: tuple[MetricValue, ...] = ()

    @property
    def is_timed_from_outside(self) -> bool:
        """Whether a command or a results table gave its times, and so need give nothing else."""
        return self.backend == "command"


@record
class StoredLatency:
    """The time of one run of a case, as a run in the store measured it.

    `environment_changes` has a phrase for each driver or library that is different now.
    `is_lost` marks a pin whose commit a rewrite took out of the history.
    """

    commit: CommitHash | None
    measured_at: AwareDatetime
    latency_ms: LatencyMs
    environment_changes: tuple[str, ...] = ()
    is_lost: bool = False
    metrics: tuple[MetricValue, ...] = ()


@record
class InterfaceChange:
    """One way in which head's file is called differently from the base's."""

    description: str
    breaks_callers: bool = False


@record
class CaseRun:
    """One case on both sides. A side is None where its zoo lacks the case.

    A case that the budget or an interruption never reached is still listed, with no pairs.
    `output_changes` compares head's outputs with the base's, where the model file changed or
    both sides are wrong. `damage` has what no retraining explains, such as NaN or a lost output.
    `stored` is what `head.observations` are screened against, where a stored run is used.
    `lost_pin` is the case's newest pin, if a rewrite took its commit away.
    `slowdown` and `fault_search` are set where the case was found slower, or wrong.
    `recent_rates` are the newest stored rates of a case that needs a look, the oldest first.
    `renamed_from` is the base's id, if that is another. `ignored_pin` names a file in which the
    change pins another runtime, which the case did not run on.
    """

    id: str
    model: str
    batch: Ordinal
    precision: str
    base: SideRun | None = None
    head: SideRun | None = None
    pairs: tuple[Pair, ...] = ()
    output_changes: tuple[OutputError, ...] = ()
    damage: tuple[OutputError, ...] = ()
    interface: tuple[InterfaceChange, ...] = ()
    metric_pairings: tuple[MetricPairing, ...] = ()
    stored: StoredLatency | None = None
    lost_pin: StoredLatency | None = None
    slowdown: Slowdown | None = None
    fault_search: FaultSearch | None = None
    recent_rates: tuple[Rate, ...] = ()
    renamed_from: str | None = None
    ignored_pin: str | None = None

    def __post_init__(self) -> None:
        if self.base is None and self.head is None:
            raise ValueError("a case needs at least one side")
