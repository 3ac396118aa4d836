"""Why a row is red. These records explain a verdict, and never count towards it."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from perfgate.records.fields import Amount, Count, Ordinal, record

Share = Annotated[float, Field(ge=0, le=1)]


class StepChange(StrEnum):
    """How head's steps for some ONNX nodes differ from the base's."""

    HOST_STEP = "host_step"  # more of them leave the device
    ADDED_NODE = "added_node"  # the base's model lacks a node
    ADDED_STEP = "added_step"  # work that the base does not do for the same nodes
    FUSION_LOST = "fusion_lost"  # more steps for the same nodes
    OTHER_STEPS = "other_steps"  # fewer, or other operations, shapes or types
    OTHER_KERNEL = "other_kernel"
    SAME_STEP = "same_step"  # described alike, and slower


@record
class Suspect:
    """One kind of change, summed over all the `places` in the model where it happened.

    `kind` is that of the base's slowest step in each place, such as "conv".
    `nodes` are the ONNX nodes of the places that lost most, the worst first. `before` and `after`
    describe the steps of the worst place. `share` is its part of the whole loss.
    """

    change: StepChange
    kind: str = ""
    places: Ordinal = 1
    nodes: tuple[str, ...] = ()
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    before_ms: Amount
    after_ms: Amount
    share: Share


class Lead(StrEnum):
    """What explains at least half of a loss."""

    STEPS = "steps"  # the suspects together
    SPREAD = "spread"
    BETWEEN = "between"
    DIFFUSE = "diffuse"  # those two, and what may be either


@record
class Slowdown:
    """Where a slower case loses its time, the largest loss first.

    `spread` is the share that all steps lost alike, and `between` the share that lies in none.
    `diffuse` may be either: timing a step on a GPU blurs it with the gap before it.
    Each is 0 unless it stands out from the profiles' noise.
    `changed_code` names the engine's functions and files that differ, and that this case runs.
    `obstacle` says why the sides were not profiled, if they were not.
    """

    suspects: tuple[Suspect, ...] = ()
    spread: Share = 0.0
    between: Share = 0.0
    diffuse: Share = 0.0
    unexplained: Share = 1.0
    changed_code: tuple[str, ...] = ()
    obstacle: str | None = None

    @property
    def in_steps(self) -> float:
        return sum(suspect.share for suspect in self.suspects)

    @property
    def shares(self) -> dict[Lead, float]:
        """The most telling first."""
        return {
            Lead.STEPS: self.in_steps,
            Lead.SPREAD: self.spread,
            Lead.BETWEEN: self.between,
            Lead.DIFFUSE: min(self.spread + self.between + self.diffuse, 1),
        }

    @property
    def lead(self) -> Lead | None:
        lead = next((lead for lead, share in self.shares.items() if share >= 1 / 2), None)
        is_close = min(self.spread, self.between) > max(self.spread, self.between) / 2
        return Lead.DIFFUSE if is_close and lead in (Lead.SPREAD, Lead.BETWEEN) else lead


@record
class Fault:
    """The smallest stretch of a model that is wrong on right inputs, and that starts first.

    `node` is its last node, whose output has `error`. With more than one of `node_count`, that
    node is right alone: `fused_step` is then the step that joins it to `nodes`, if one does.
    `reproducer` is the zoo file, on the runner, that runs this stretch.
    """

    node: str
    operator: str
    error: str
    node_count: Count = 1
    nodes: tuple[str, ...] = ()
    fused_step: str | None = None
    reproducer: str | None = None


@record
class FaultSearch:
    """The `fault` behind an accuracy failure, or the `obstacle` that kept it from being found."""

    fault: Fault | None = None
    obstacle: str | None = None
