"""What tells a ruined model from a retrained one, by the outputs of the old file and the new."""

from collections.abc import Iterator

import numpy as np

from perfgate.judge.distances import masks_in
from perfgate.judge.outputs import Array, Outputs, is_numeric, widen
from perfgate.records import OutputError

# Each element is held to its own size, so the tail of a saturated softmax still counts as moving.
_STILL = 1e-5
_MOVING = 1e-2
_LEAST_FOR_OFFSET = 8
# Fewer values, such as a class or a clipped score, may well be the same for two inputs.
FEW_VALUES = 32


def lost_values(old: Outputs, new: Outputs) -> Iterator[OutputError]:
    """Outputs that are gone, and NaN or infinities in one that had none. Names are the old ones."""
    for name, before in old.items():
        if name not in new:
            # A sequence's items, such as `boxes[3]`, come and go with the weights.
            if not name.endswith("]"):
                yield OutputError(name=name, problem="is missing")
        elif is_numeric(before) and is_numeric(new[name]):
            was, now = widen(before), widen(new[name])
            if masks_in(was).any():
                now = np.where(now == -np.inf, 0, now)
            for has, what in ((np.isnan, "NaN"), (np.isinf, "infinities")):
                if (has(now).any() and not has(was).any()) or (
                    now.size and has(now).all() and not has(was).all()
                ):
                    problem = f"has {what} where the base's has numbers"
                    yield OutputError(name=name, problem=problem, mismatch=float(has(now).mean()))


def surplus_items(old: Outputs, new: Outputs) -> Iterator[OutputError]:
    """For each sequence that got longer, the first item too many."""
    for name in old:
        sequence, _, place = name.removesuffix("]").rpartition("[")
        after = f"{sequence}[{int(place) + 1}]" if sequence and place.isdecimal() else name
        if after in new and after not in old:
            yield OutputError(name=after, problem="is an item too many")


def stopped_following(
    old: tuple[Outputs, Outputs], new: tuple[Outputs, Outputs], what: str
) -> Iterator[OutputError]:
    """Outputs that two sets of inputs, which differ in `what`, moved before and no longer do."""
    for name in old[0]:
        if all(name in each and is_numeric(each[name]) for each in (*old, *new)):
            before, after = ((one[name], other[name]) for one, other in (old, new))
            finds_nothing = all(x.size for x in before) and not any(x.size for x in after)
            if (finds_nothing or _moves(*before)) and is_still(*after):
                yield OutputError(name=name, problem=f"no longer depends on {what}")


def _moves(one: Array, other: Array) -> bool:
    if one.shape != other.shape:
        return False  # a count of detections, which a retrained model may well find to be the same
    if one.dtype.kind in "biu":
        return one.size >= FEW_VALUES and bool(np.mean(one != other) > 0.5)
    ours, theirs = (
        np.where(masks_in(each), 0, np.nan_to_num(each, posinf=0, neginf=0))
        for each in map(widen, (one, other))
    )
    # An offset that all values share, as logits have, must not make their movement look small.
    varying = theirs - theirs.mean() if theirs.size >= _LEAST_FOR_OFFSET else theirs
    least = max(_MOVING * np.linalg.norm(varying), 10 * _STILL * np.linalg.norm(theirs))
    return bool(np.linalg.norm(ours - theirs) > least)


def is_still(one: Array, other: Array) -> bool:
    if one.shape != other.shape:
        return False
    return bool(np.allclose(widen(one), widen(other), rtol=_STILL, atol=0))
