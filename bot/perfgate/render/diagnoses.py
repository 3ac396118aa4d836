"""Why rows are slower or wrong, in words, with one cause told once however many rows it hit."""

from collections.abc import Callable, Hashable, Iterable, Sequence

from perfgate.records import CaseResult, Fault, Slowdown, StepChange, Suspect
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


def slowdowns(rows: Iterable[CaseResult]) -> list[list[CaseResult]]:
    """The rows that were profiled, grouped by their main cause. The first of a group tells it."""
    return _group(rows, lambda row: row.speed.cause and _slowdown_key(row.speed.cause))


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
        sentence = f"The sides could not be profiled: {prose(slowdown.obstacle).rstrip('.')}."
    elif slowdown.suspects:
        sentence = f"{slowdown.unexplained:.0%} of the loss is unexplained."
    else:
        sentence = "No step explains the loss: it lies outside the steps, or a little in each."
    if slowdown.changed_code:
        code = _listed(slowdown.changed_code, _MAX_CODE, name)
        sentence += f" Changed engine code that this case runs: {code}."
    return sentence


def slowdown_line(slowdown: Slowdown, name: Quote = str, prose: Quote = str) -> str:
    """The main suspect alone."""
    if not slowdown.suspects:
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
    if not (row.speed.cause and row.speed.cause.suspects):
        return ""
    first = row.speed.cause.suspects[0]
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


def _slowdown_key(slowdown: Slowdown) -> Hashable:
    if not slowdown.suspects:
        return (slowdown.obstacle,)
    return slowdown.suspects[0].change, slowdown.suspects[0].kind


def _group(
    rows: Iterable[CaseResult], key: Callable[[CaseResult], Hashable]
) -> list[list[CaseResult]]:
    groups: dict[Hashable, list[CaseResult]] = {}
    for row in rows:
        if shared := key(row):
            groups.setdefault(shared, []).append(row)
    return list(groups.values())


def _listed(items: Sequence[str], limit: int, name: Quote) -> str:
    return ", ".join(map(name, items[:limit])) + (", …" if len(items) > limit else "")
