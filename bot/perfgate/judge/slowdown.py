"""From both sides' profiles to the few changes that explain a loss of speed (docs/causes.md)."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import median_low

from perfgate.grouping import grouped
from perfgate.judge.profiles import Place, Profile, ProfiledStep, match_steps
from perfgate.records import Slowdown, StepChange, Suspect

_MAX_SUSPECTS = 3
_MAX_NODES = 6
_MAX_STEPS = 6
# A smaller share is not worth a reader's time, and stays among the unexplained.
_LEAST_SHARE = 0.05
# A step that did not change must lose this many times its scatter over the rounds, and this part
# of its time: two instances of one plan place their buffers differently.
_NOISE_MARGIN = 2
_LEAST_GROWTH = 0.03
# Many steps together are steadier: they differ by about as much as whole instances do.
_LEAST_GROWTH_OF_MANY = 0.005
# What timing adds to all steps differed by up to 7% between instances on an H200.
_OVERHEAD_SCATTER = 0.1


@dataclass(frozen=True)
class _Loss:
    """A place, with its times as they would be in the paired runs.

    `common_ms` is the part of its loss that it shares with all other steps.
    """

    place: Place
    change: StepChange
    before_ms: float
    after_ms: float
    noise_ms: float
    common_ms: float = 0

    @property
    def ms(self) -> float:
        return self.after_ms - self.before_ms - self.common_ms


def explain_slowdown(
    base: Profile, head: Profile, *, base_ms: float, head_ms: float, same_model: bool
) -> Slowdown:
    """`base_ms` and `head_ms` are the time of a run as the pairs measured it."""
    scale, lost_ms = base_ms / base.run_ms, head_ms - base_ms
    losses = _less_common_part(_losses(base, head, scale, same_model=same_model))
    causes = sorted(_causes(losses), key=_sum_ms, reverse=True)
    noise_ms = scale * (base.noise_ms + head.noise_ms) / 2
    blur_ms = scale * _OVERHEAD_SCATTER * _overhead_ms(base) * len(base.steps)
    least_ms = max(_NOISE_MARGIN * noise_ms, blur_ms, _LEAST_GROWTH_OF_MANY * base_ms)
    common_ms = sum(loss.common_ms for loss in losses)
    spread_ms = common_ms if common_ms > least_ms else 0
    # Steps that gained time, or the profile's own error, can leave more losses than the whole.
    in_steps_ms = spread_ms + sum(max(_sum_ms(each), 0) for each in causes)
    whole_ms = max(lost_ms, in_steps_ms)
    suspects = tuple(
        _suspect(each, whole_ms)
        for each in causes[:_MAX_SUSPECTS]
        if _sum_ms(each) > _LEAST_SHARE * whole_ms
    )
    # Only what the profiled runs lost too can lie between their steps. And the profile cannot
    # tell what a new step adds to the gaps around it, so the steps must be the same.
    is_same = all(loss.change is StepChange.SAME_STEP for loss in losses)
    seen_ms = min(lost_ms, scale * (head.run_ms - base.run_ms)) if is_same else 0
    outside_ms = seen_ms - max(in_steps_ms, common_ms + _sum_ms(losses))
    between_ms = outside_ms if outside_ms > least_ms else 0
    rest_ms = seen_ms - max(in_steps_ms, spread_ms + _sum_ms(losses)) - between_ms
    diffuse_ms = rest_ms if rest_ms > noise_ms else 0
    spread, between, diffuse = shares = [
        ms / whole_ms if ms > _LEAST_SHARE * whole_ms else 0
        for ms in (spread_ms, between_ms, diffuse_ms)
    ]
    return Slowdown(
        suspects=suspects,
        spread=spread,
        between=between,
        diffuse=diffuse,
        unexplained=max(1 - sum(suspect.share for suspect in suspects) - sum(shares), 0),
    )


def _losses(base: Profile, head: Profile, scale: float, *, same_model: bool) -> list[_Loss]:
    overhead_ms = _overhead_ms(base)
    known = None if same_model else {node for step in base.steps for node in step.nodes}

    def total_ms(steps: Sequence[ProfiledStep]) -> float:
        return scale * sum(max(step.ms - overhead_ms, 0) for step in steps)

    return [
        _Loss(
            place,
            _classify(place, known),
            total_ms(place.before),
            total_ms(place.after),
            scale * sum(step.noise_ms for step in (*place.before, *place.after)) / 2,
        )
        for place in match_steps(base, head, same_model=same_model)
    ]


def _less_common_part(losses: Sequence[_Loss]) -> list[_Loss]:
    """Set apart what most kinds of step lost alike: a share of their time, or a time for each.

    Kinds count, and not steps, since most of a model's steps may be the one kind that got slower.
    """
    kinds = _alike(loss for loss in losses if loss.change is StepChange.SAME_STEP)
    if len(kinds) < 2:
        return list(losses)

    def fit(share: float, each_ms: float) -> list[_Loss]:
        return [
            replace(loss, common_ms=share * loss.before_ms + each_ms)
            if loss.change is StepChange.SAME_STEP
            else loss
            for loss in losses
        ]

    share = median_low(_sum_ms(kind) / (_before_ms(kind) or math.inf) for kind in kinds)
    each_ms = median_low(_sum_ms(kind) / len(kind) for kind in kinds)
    fits = (fit(0, 0), fit(max(share, 0), 0), fit(0, max(each_ms, 0)))
    return min(fits, key=lambda fitted: sum(abs(loss.ms) for loss in fitted))


def _causes(losses: Iterable[_Loss]) -> list[list[_Loss]]:
    """The places of each kind of change."""
    groups = _alike(loss for loss in losses if loss.place.after)
    causes = (_slower(each) if each[0].change is StepChange.SAME_STEP else each for each in groups)
    return list(filter(None, causes))


def _slower(kind: Sequence[_Loss]) -> list[_Loss]:
    """Of steps that did not change: the few that are slower, or all if they are so together."""
    few = [loss for loss in kind if _is_slower([loss], _LEAST_GROWTH)]
    if _sum_ms(few) < _sum_ms(kind) / 2:
        return list(kind) if _is_slower(kind, _LEAST_GROWTH_OF_MANY) else few
    # Where others of their kind gained most of that time, it is only scatter.
    return few if _sum_ms(kind) > _sum_ms(few) / 2 else []


def _alike(losses: Iterable[_Loss]) -> list[list[_Loss]]:
    return list(grouped(losses, lambda loss: (loss.change, _kind(loss.place))).values())


def _overhead_ms(profile: Profile) -> float:
    """What timing adds to each step. On a GPU, that is as much as a small kernel takes."""
    excess_ms = sum(step.ms for step in profile.steps) - profile.run_ms
    fastest_ms = min((step.ms for step in profile.steps), default=0)
    return min(max(excess_ms, 0) / max(len(profile.steps), 1), fastest_ms)


def _classify(place: Place, known_nodes: Collection[str] | None) -> StepChange:
    """`known_nodes` are the base's, if the model changed."""
    before, after = place.before, place.after
    if sum(step.on_host for step in after) > sum(step.on_host for step in before):
        return StepChange.HOST_STEP
    if len(after) > len(before):
        nodes = (node for step in after for node in step.nodes)
        if known_nodes is not None and any(node not in known_nodes for node in nodes):
            return StepChange.ADDED_NODE
        return StepChange.FUSION_LOST if before else StepChange.ADDED_STEP
    if [step.description for step in before] != [step.description for step in after]:
        return StepChange.OTHER_STEPS
    if [step.kernel for step in before] != [step.kernel for step in after]:
        return StepChange.OTHER_KERNEL
    return StepChange.SAME_STEP


def _is_slower(losses: Sequence[_Loss], least_growth: float) -> bool:
    # A disturbed round slows neighbouring steps together, so their noises add up in full.
    noise_ms = sum(loss.noise_ms for loss in losses)
    return _sum_ms(losses) > max(_NOISE_MARGIN * noise_ms, least_growth * _before_ms(losses))


def _suspect(losses: Sequence[_Loss], whole_ms: float) -> Suspect:
    worst_first = sorted(losses, key=lambda loss: -loss.ms)
    worst = worst_first[0]
    nodes = (node for loss in worst_first for node in _nodes(loss.place))
    before, after = worst.place.before, worst.place.after
    if worst.change is StepChange.OTHER_KERNEL:
        before, after = _with_kernels(before), _with_kernels(after)
    return Suspect(
        change=worst.change,
        kind=_kind(worst.place),
        places=len(losses),
        nodes=tuple(dict.fromkeys(nodes))[:_MAX_NODES],
        before=_describe(before),
        after=_describe(after),
        before_ms=_before_ms(losses),
        after_ms=sum(loss.after_ms for loss in losses),
        share=min(_sum_ms(losses) / whole_ms, 1),
    )


def _nodes(place: Place) -> list[str]:
    return [node for step in sorted(place.after, key=lambda step: -step.ms) for node in step.nodes]


def _with_kernels(steps: Sequence[ProfiledStep]) -> tuple[ProfiledStep, ...]:
    return tuple(
        replace(step, description=f"{step.description} on {step.kernel}") for step in steps
    )


def _describe(steps: Sequence[ProfiledStep]) -> tuple[str, ...]:
    """The distinct steps in order; of many, those that take the most time."""
    times: Counter[str] = Counter()
    for step in steps:
        times[step.description] += round(step.ms * 1e6)
    slowest = dict(times.most_common(_MAX_STEPS))
    return tuple(description for description in times if description in slowest)


def _kind(place: Place) -> str:
    """A lost fusion is one cause whatever it split into, so the base's step names it."""
    return max(place.before or place.after, key=lambda step: step.ms).kind


def _sum_ms(losses: Sequence[_Loss]) -> float:
    return sum(loss.ms for loss in losses)


def _before_ms(losses: Sequence[_Loss]) -> float:
    return sum(loss.before_ms for loss in losses)
