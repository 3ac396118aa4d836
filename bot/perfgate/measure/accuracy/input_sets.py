"""The sets of inputs that a case is checked on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

from perfgate.measure.accuracy.branches import tested_values
from perfgate.measure.accuracy.edges import edge_feeds, large_feeds, reversed_feeds
from perfgate.sides.preparing import Preparer
from perfgate.sides.subjects import Inputs, Subject
from perfgate.system.arrays import Arrays
from perfgate.zoo import Precision

_THIRD_SEED = 2
# Standard normal values times these reach about 250, as pixels do. Sums in fp16 end at 65,504.
_LARGE_GAIN = 64
_LARGE_GAIN_IN_FP16 = 8


class InputsOrigin(Enum):
    ZOO = auto()  # the model must take them
    PROBE = auto()  # perfgate's own idea, which the model may refuse
    STRESS = auto()  # likewise, and so unusual that two model files need not agree on them


@dataclass(frozen=True)
class InputSet:
    """A batch. `rows` counts the rows of the zoo's data that it stands for."""

    label: str
    batch: Inputs
    origin: InputsOrigin = InputsOrigin.ZOO
    rows: int = 0


def single(inputs: Inputs, origin: InputsOrigin = InputsOrigin.ZOO) -> InputSet:
    return InputSet(inputs.label, inputs, origin)


def usual_sets(subject: Subject, preparer: Preparer) -> list[InputSet]:
    """First the timed inputs, and then other ones like them."""
    maker, first = preparer.maker(subject), preparer.inputs(subject, seed=0)
    if subject.inputs != first:
        return [single(subject.inputs)] * 2  # the caller has chosen them
    second = single(preparer.inputs(subject, seed=1))
    if second.batch.sha256 == first.sha256:
        feeds = reversed_feeds(first.read())
        second = single(preparer.write("the inputs in reverse", feeds), InputsOrigin.PROBE)
    sets = [single(first), second]
    if maker.conditions.equals or maker.conditions.turning:
        tested = tested_values(first.read(), maker.conditions, maker.specs)
        sets += written(tested, InputsOrigin.PROBE, preparer)
    return [replace(sets[0], rows=maker.rows if maker.batches == 1 else 0), *sets[1:]]


def large_values(subject: Subject, preparer: Preparer) -> list[InputSet]:
    """None against another model's outputs: a quantised copy clips what it was not made for."""
    if subject.reference:
        return []
    gain = _LARGE_GAIN_IN_FP16 if subject.case.precision is Precision.FP16 else _LARGE_GAIN
    feeds = large_feeds(subject.inputs.read(), preparer.maker(subject).specs, gain)
    return written({"large values": feeds}, InputsOrigin.STRESS, preparer)


def sweep_sets(subject: Subject, preparer: Preparer) -> list[InputSet]:
    edges = edge_feeds(subject.inputs.read(), preparer.maker(subject).specs)
    return [
        single(preparer.inputs(subject, _THIRD_SEED)),
        *written(edges, InputsOrigin.ZOO, preparer),
        *large_values(subject, preparer),
    ]


def distinct(sets: Iterable[InputSet]) -> Iterator[InputSet]:
    """Each set that differs from those before it: a zoo may fix some inputs, or all."""
    seen = set()
    for each in sets:
        if each.batch.sha256 not in seen:
            seen.add(each.batch.sha256)
            yield each


def written(feeds: dict[str, Arrays], origin: InputsOrigin, preparer: Preparer) -> list[InputSet]:
    return [single(preparer.write(label, arrays), origin) for label, arrays in feeds.items()]
