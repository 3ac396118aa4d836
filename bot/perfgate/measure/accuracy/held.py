"""Holds head to the base's inputs and reference, so that a change cannot pick its own test."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from perfgate.measure.accuracy.examiner import Examiner
from perfgate.measure.accuracy.input_sets import InputSet, distinct, usual_sets
from perfgate.measure.accuracy.interface import partners, translated
from perfgate.sides.preparing import Preparer
from perfgate.sides.subjects import Inputs, Subject
from perfgate.system.failure import SideError
from perfgate.zoo.inputs import InputMaker
from perfgate.zoo.metrics import Metric


@dataclass(frozen=True)
class Held:
    """Head with what it is held to. `sets` start with its timed inputs, and other ones like them.

    `names` has the base's name for each of head's inputs that the base has.
    """

    head: Subject
    sets: list[InputSet]
    names: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Rows:
    """All the data that `owner`'s zoo gives, and the built-in metrics to compute on it."""

    label: str
    owner: Subject
    maker: InputMaker
    metrics: Mapping[str, Metric]


def held_rows(
    held: Held, own: Subject, base: Subject | None, examiner: Examiner
) -> tuple[list[Rows], list[str]]:
    """The base's data with the base's metrics, then what the change brings, and notes on that."""
    ours = _rows(own, examiner.preparer)
    if base is None:
        return [ours] if ours else [], []
    theirs, known = _rows(base, examiner.preparer), base.case.entry.metrics
    added = {name: m for name, m in (ours.metrics if ours else {}).items() if name not in known}
    if theirs is None:
        return [replace(ours, metrics=added)] if ours else [], []
    forward = {old: new for new, old in held.names.items()}
    feeds = translated(base.inputs.read(), forward, own.inputs.read(), any_shape=True)
    first = examiner.preparer.write("seed 0", feeds)
    is_sure = base.model == own.model or first.sha256 == own.inputs.sha256
    if not (is_sure or _takes(held.head, first, examiner)):
        note = f"{own.case.id} cannot run on the base's rows, so it runs on its own."
        return [replace(ours, metrics={**theirs.metrics, **added})] if ours else [], [note]
    if ours and ours.maker.sha256 == theirs.maker.sha256:
        return [replace(theirs, metrics={**theirs.metrics, **added})], []
    notes = []
    old, new = (
        each and each.maker.dataset and each.maker.dataset.sha256 for each in (theirs, ours)
    )
    if old and old != new:
        notes.append(
            f"This change edits the dataset of {own.case.entry.name}. It was judged on the base's "
            "rows and labels; the new ones count once it is merged."
        )
    brought = ours and replace(
        ours, label=f"this change's own {ours.maker.rows:,} rows", metrics=added
    )
    return [theirs, *filter(None, [brought])], notes


def _rows(subject: Subject, preparer: Preparer) -> Rows | None:
    maker, metrics = preparer.maker(subject), subject.case.entry.metrics
    is_chosen = subject.inputs != preparer.inputs(subject, seed=0)
    if is_chosen or not (maker.dataset or maker.batches > 1):
        return None
    built_in = {name: metric for name, metric in metrics.items() if metric.kind}
    return Rows(f"all {maker.rows:,} rows", subject, maker, built_in)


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
        replace(each, batch=carry(each.batch, forward, head, preparer))
        for each in usual_sets(base, preparer)
    ]
    first = held[0].batch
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
