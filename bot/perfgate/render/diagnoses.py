"""Why rows are slower or wrong, in words, with one cause told once however many rows it hit."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

from perfgate.grouping import grouped
from perfgate.records import (
    CaseResult,
    Fault,
    Lead,
    Report,
    Slowdown,
    SpeedStatus,
    StepChange,
    Suspect,
)
from perfgate.render.escape import Quote, shorten
from perfgate.render.figures import counted, milliseconds
from perfgate.render.steps import differing, short_names, telling_nodes

_MAX_NODES = 2
_MAX_CODE = 5
_MAX_LINE = 300
_CHANGES = {
    StepChange.HOST_STEP: "a new host step",
    StepChange.ADDED_NODE: "an added node",
    StepChange.ADDED_STEP: "an added step",
    StepChange.FUSION_LOST: "a lost fusion",
    StepChange.OTHER_STEPS: "other steps",
    StepChange.OTHER_KERNEL: "another kernel",
    StepChange.SAME_STEP: "a slower step",
}
_BRIEFLY = {
    Lead.SPREAD: "spread over all steps",
    Lead.BETWEEN: "between the steps",
    Lead.DIFFUSE: "spread over all steps or between them",
}


@dataclass(frozen=True)
class Slowed:
    """Rows with one main cause, of which the first tells it. It may be that `of_suite` too."""

    rows: Sequence[CaseResult]
    of_suite: bool = False

    @property
    def cause(self) -> Slowdown:
        assert self.rows[0].speed.cause
        return self.rows[0].speed.cause


def slowdowns(report: Report, shown: Iterable[CaseResult]) -> list[Slowed]:
    """The cause of a slower suite, if it was sought, and then those of the other slower rows."""
    runners = {each.runner for each in report.overalls if each.status is SpeedStatus.SLOWER}
    members = (row for row in report.cases if row.runner in runners and row.rules.gate)
    groups = _group(sorted(members, key=lambda row: row.speed.change or 0), _slowdown_key)
    # Small losses often leave no cause in sight, and those rows must not outvote one that has.
    suite = max(groups, key=lambda rows: (bool(Slowed(rows).cause.lead), len(rows)), default=[])
    slower = (row for row in shown if row.speed.status is SpeedStatus.SLOWER and row not in suite)
    others = map(Slowed, _group(slower, _slowdown_key))
    return [Slowed(suite, of_suite=True), *others] if suite else list(others)


def faults(rows: Iterable[CaseResult]) -> list[list[CaseResult]]:
    """The rows whose fault was searched for, grouped likewise."""

    def key(row: CaseResult) -> Hashable:
        search = row.accuracy.cause
        if search is None or search.fault is None:
            return search
        return search.fault.operator, search.fault.fused_step is None

    return _group(rows, key)


def change(suspect: Suspect, name: Quote = str) -> str:
    """What changed, and the steps of the place that lost most."""
    label = _CHANGES[suspect.change]
    if suspect.places > 1:
        label += f" in {suspect.places:,} places"
    before, after = (", ".join(map(name, steps)) for steps in short_names(suspect))
    steps = after if before in ("", after) else f"{before} became {after}"
    return f"{label}{', such as' if suspect.places > 1 else ':'} {steps}"


def nodes(suspect: Suspect, name: Quote = str) -> str:
    return _listed(telling_nodes(suspect), _MAX_NODES, name)


def in_full(suspects: Sequence[Suspect]) -> str:
    """The steps that `change` shortened, as a diff. Empty if it shortened none."""
    blocks = []
    for suspect in suspects:
        before, after = differing(suspect)
        if [*short_names(suspect)[1]] != [*after]:
            marked = [("  ", after)] if before == after else [("- ", before), ("+ ", after)]
            lines = [mark + step for mark, steps in marked for step in steps]
            blocks.append([f"# {suspect.share:.0%}: {_CHANGES[suspect.change]}", *lines])
    return "\n".join(shorten(line, _MAX_LINE) for block in blocks for line in block)


def remainder(slowdown: Slowdown, name: Quote = str, prose: Quote = str) -> str:
    """What the suspects leave open, and the code to look at."""
    if slowdown.obstacle:
        sentences = [f"The sides could not be profiled: {prose(slowdown.obstacle).rstrip('.')}."]
    elif slowdown.lead is None:
        sentences = ["No step explains half of the loss.", *_outside_suspects(slowdown)]
    else:
        sentences = _outside_suspects(slowdown)
        if slowdown.lead is Lead.STEPS:
            sentences.append(f"{slowdown.unexplained:.0%} of the loss is unexplained.")
    if slowdown.changed_code:
        code = _listed(slowdown.changed_code, _MAX_CODE, name)
        sentences.append(f"Changed engine code that this case runs: {code}.")
    return " ".join(sentences)


def _outside_suspects(slowdown: Slowdown) -> list[str]:
    parts = (
        (slowdown.spread, "is spread over all steps: each is a little slower"),
        (slowdown.between, "lies between the steps, in launching them or waiting for them"),
        (slowdown.diffuse, "is in no single step: it is spread thinly over all, or between them"),
    )
    return [f"{share:.0%} of the loss {at}." for share, at in sorted(parts, reverse=True) if share]


def has_table(slowdown: Slowdown) -> bool:
    """Whether its suspects are the headline. Those that explain less are folded away."""
    return slowdown.lead is Lead.STEPS


def slowdown_line(slowdown: Slowdown, name: Quote = str, prose: Quote = str) -> str:
    """The main cause alone."""
    if not has_table(slowdown):
        return remainder(slowdown, name, prose)
    first = slowdown.suspects[0]
    times = f"{milliseconds(first.before_ms)} to {milliseconds(first.after_ms)}"
    where = f" at {nodes(first, name)}" if first.nodes else ""
    return f"{first.share:.0%} of the loss ({times}{where}) is from {change(first, name)}."


def fault_line(row: CaseResult, name: Quote = str, prose: Quote = str) -> str:
    search = row.accuracy.cause
    assert search is not None
    if search.fault is None:
        return f"No node was singled out: {prose(search.obstacle or 'no reason is known')}."
    return f"{_where(search.fault, name)}: {prose(search.fault.error)}."


def brief_fault(row: CaseResult, name: Quote = str) -> str:
    fault = row.accuracy.cause and row.accuracy.cause.fault
    return f"first at node {name(fault.node)}" if fault else ""


def brief_slowdown(row: CaseResult, name: Quote = str) -> str:
    cause = row.speed.cause
    if cause is None or cause.lead is None:
        return ""
    if cause.lead is not Lead.STEPS:
        return f"{cause.shares[cause.lead]:.0%} of it {_BRIEFLY[cause.lead]}"
    first = cause.suspects[0]
    where = f" at {name(telling_nodes(first)[0])}" if first.nodes else ""
    more = f" and {counted(first.places - 1, 'more place')}" if first.places > 1 else ""
    return f"{first.share:.0%} of it from {_CHANGES[first.change]}{where}{more}"


def _where(fault: Fault, name: Quote) -> str:
    node = f"Node {name(fault.node)} ({name(fault.operator)})"
    if fault.node_count == 1:
        return f"{node} is the first that is wrong though its inputs are right"
    if fault.fused_step:
        joined = ", ".join(map(name, fault.nodes))
        return f"{node} is wrong only when fused, in the step {name(fault.fused_step)} of {joined}"
    stretch = counted(fault.node_count - 1, "node")
    return f"{node} is right alone, and wrong together with the {stretch} before it"


def _slowdown_key(row: CaseResult) -> Hashable:
    if (slowdown := row.speed.cause) is None:
        return None
    if not has_table(slowdown):
        return slowdown.lead, slowdown.obstacle
    return slowdown.suspects[0].change, slowdown.suspects[0].kind


def _group(
    rows: Iterable[CaseResult], key: Callable[[CaseResult], Hashable]
) -> list[list[CaseResult]]:
    """Rows without a key are left out."""
    return [own for shared, own in grouped(rows, key).items() if shared]


def _listed(items: Sequence[str], limit: int, name: Quote) -> str:
    return ", ".join(map(name, items[:limit])) + (", …" if len(items) > limit else "")
