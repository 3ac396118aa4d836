"""A suspect's steps and nodes, cut down to what a reader takes in at a glance."""

import re
from collections.abc import Sequence

from perfgate.records import StepChange, Suspect

# As in "conv by [64x3x7x7], add, max -> float16[1x64x112x112]".
_SHAPES = re.compile(r" by \w*\[[\dx]*\]| -> \w+\[[\dx]*\](?:, \w+\[[\dx]*\])*")
_MOVES = {"reshape", "transpose", "slice", "broadcast", "pad", "concat"}
_PRODUCTS = {"conv", "matmul"}
_MAX_OPERATIONS = 2
# The operator that a fused step is built around, where that is not the step's own kind.
_CORES = {"attention": "softmax"}


def differing(suspect: Suspect) -> tuple[Sequence[str], Sequence[str]]:
    """The descriptions before and after, less those that both sides have while others differ."""
    before = [step for step in suspect.before if step not in suspect.after]
    after = [step for step in suspect.after if step not in suspect.before]
    return (before, after) if before and after else (suspect.before, suspect.after)


def short_names(suspect: Suspect) -> tuple[Sequence[str], Sequence[str]]:
    """The differing steps in a word or two each, unless that would hide how they differ."""
    full = differing(suspect)
    before, after = ([_short_name(step) for step in steps] for steps in full)
    return full if before == after and full[0] != full[1] else (before, after)


def telling_nodes(suspect: Suspect) -> Sequence[str]:
    """The nodes, led for a lost fusion by the first that is named after its main operator."""
    if suspect.change is not StepChange.FUSION_LOST:
        return suspect.nodes
    core = _CORES.get(suspect.kind, suspect.kind).lower()
    # An export's names are paths, of which only the last part names the operator.
    first = [node for node in suspect.nodes if core in node.rpartition("/")[2].lower()][:1]
    return list(dict.fromkeys([*first, *suspect.nodes]))


def _short_name(description: str) -> str:
    if not (shapes := list(_SHAPES.finditer(description))):
        return description  # a command's own name for its step
    work, kernel = description[: shapes[-1].end()], description[shapes[-1].end() :]
    operations = _SHAPES.sub("", work).split(", ")
    products = [operation for operation in operations if operation in _PRODUCTS]
    if len(operations) <= _MAX_OPERATIONS + len(products):
        return "+".join(operations) + kernel
    if products:
        return f"{products[0]}+pointwise{kernel}"
    if any("reduce" in operation for operation in operations):
        return f"reduce{kernel}"
    return f"{'copy' if _MOVES.issuperset(operations) else 'pointwise'}{kernel}"
