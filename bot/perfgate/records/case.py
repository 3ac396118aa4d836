"""What was measured for one case: raw numbers only, before any limit is applied."""

from enum import StrEnum
from typing import Annotated

from pydantic import AwareDatetime, Field

from perfgate.records.accuracy import AccuracyCheck, OutputError
from perfgate.records.causes import FaultSearch, Slowdown
from perfgate.records.costs import Soak, Usage
from perfgate.records.failure import Failure
from perfgate.records.fields import Amount, CommitHash, Count, LatencyMs, Ordinal, Rate, record
from perfgate.records.metrics import MetricPairing, MetricValue
from perfgate.records.rules import Rules


class Role(StrEnum):
    BASE = "base"
    HEAD = "head"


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
    change pins another runtime, which the case did not run on. With `ran_head_for_both`, the sides
    were shown to be the same without starting the base.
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
    ran_head_for_both: bool = False

    def __post_init__(self) -> None:
        if self.base is None and self.head is None:
            raise ValueError("a case needs at least one side")
