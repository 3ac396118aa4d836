"""Holds head to the base's inputs and reference, so that a change cannot pick its own test."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from perfgate.measure.accuracy.examiner import Examiner
from perfgate.measure.accuracy.input_sets import InputSet, distinct, usual_sets
from perfgate.measure.accuracy.interface import partners, translated
from perfgate.sides.subjects import Inputs, Preparer, Subject
from perfgate.system.failure import SideError


@dataclass(frozen=True)
class Held:
    """Head with what it is held to. `sets` start with its timed inputs, and other ones like them.

    `names` has the base's name for each of head's inputs that the base has.
    """

    head: Subject
    sets: list[InputSet]
    names: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def hold(head: Subject, base: Subject | None, examiner: Examiner) -> Held:
    preparer, case = examiner.preparer, head.case.id
    own = usual_sets(head, preparer)
    if base is None:
        return Held(head, own)
    notes = []
    if base.reference and base.reference != base.model and head.reference_model == head.model:
        head = replace(head, reference=base.reference)
        notes.append(f"{case} is held to the base's `reference`, which this change takes away.")
    names = partners(head.inputs.read(), base.inputs.read())
    notes += [
        f"Input {old} of {case} is renamed to {new}." for new, old in names.items() if new != old
    ]
    if preparer.maker(base) is preparer.maker(head):
        return Held(head, own, names, tuple(notes))
    forward = {old: new for new, old in names.items()}
    held = [
        replace(
            each, batches=tuple(carry(batch, forward, head, preparer) for batch in each.batches)
        )
        for each in usual_sets(base, preparer)
    ]
    first = held[0].batches[0]
    if first.sha256 != head.inputs.sha256:
        if not _takes(head, first, examiner):
            notes.append(f"{case} cannot run on the base's inputs, so it runs on its own.")
            return Held(head, own, names, tuple(notes))
        if _specs(base) != _specs(head):
            notes.append(
                f"This change gives {case} other inputs. It is timed on the base's and checked on "
                "both; the new ones are timed once it is merged."
            )
    own = [replace(each, label=f"this change's own {each.label}") for each in own]
    sets = [*held[:2], *list(distinct([*held, *own]))[len(list(distinct(held[:2]))) :]]
    return Held(replace(head, inputs=first), sets, names, tuple(notes))


def carry(inputs: Inputs, names: Mapping[str, str], to: Subject, preparer: Preparer) -> Inputs:
    """One file's inputs for another's. What does not fit keeps that one's own values."""
    given, own = inputs.read(), to.inputs.read()
    feeds = translated(given, names, own)
    is_same = list(feeds) == list(given) and all(feeds[name] is given[name] for name in feeds)
    return inputs if is_same else preparer.write(inputs.label, feeds)


def _takes(subject: Subject, inputs: Inputs, examiner: Examiner) -> bool:
    try:
        examiner.references.outputs(subject, inputs)
    except SideError:
        return False
    return True


def _specs(subject: Subject) -> list[object]:
    """What the zoo says of values, apart from names and from where a side keeps its files."""
    specs = subject.case.entry.inputs.values()
    return [
        spec.model_dump(exclude={"shape"}) if not spec.file else subject.inputs.sha256
        for spec in specs
    ]
