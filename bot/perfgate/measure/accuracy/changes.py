"""Compares two model files with each other. ONNX Runtime runs both, so no backend has a say."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from perfgate.judge import compare_outputs, violations
from perfgate.judge.damage import (
    FEW_VALUES,
    is_still,
    lost_values,
    stopped_following,
    surplus_items,
)
from perfgate.judge.distances import REFERENCE_NOISE
from perfgate.judge.limits import size_of, worst_errors
from perfgate.judge.outputs import in_types_of
from perfgate.judge.pooling import beside_all_rows
from perfgate.measure.accuracy.branches import cover_branches
from perfgate.measure.accuracy.examiner import Examiner
from perfgate.measure.accuracy.interface import partners, translated
from perfgate.measure.accuracy.randomness import random_outputs, varying_outputs
from perfgate.measure.accuracy.references import Wanted
from perfgate.records import OutputError, Rules
from perfgate.sides.subjects import Inputs, Subject
from perfgate.system.arrays import Arrays
from perfgate.system.failure import SideError

# A decoder has an input for each layer's cache, and its first few tell as much as all.
_MOST_INPUTS_TRIED_ALONE = 6
_ROUNDING = 10 * REFERENCE_NOISE
# A value that half of all inputs clip is still on so many further pairs one time in 65,536.
_CONFIRMING_PAIRS = 8


@dataclass(frozen=True)
class Changes:
    moved: tuple[OutputError, ...] = ()
    damage: tuple[OutputError, ...] = ()
    renamed: tuple[tuple[str, str], ...] = ()

    @property
    def are_rounding(self) -> bool:
        """Whether the outputs are the same, but for the order of their arithmetic."""
        # KL divergence and cosine distance grow with the square of an error.
        sizes = (size_of(e) ** (0.5 if e.vectors else 1) + (e.mismatch or 0) for e in self.moved)
        return max(sizes, default=0) <= _ROUNDING

    def with_rows(self, rows: "Changes", rules: Rules) -> "Changes":
        """These are of single batches, and `rows` of all the zoo's data."""
        moved = [*rows.moved, *beside_all_rows(self.moved, rows.moved, rules)]
        return replace(
            self,
            moved=worst_errors(moved, rules),
            damage=worst_errors([*self.damage, *rows.damage], rules),
        )


class FileComparison:
    """`random` names outputs whose values mean nothing."""

    def __init__(
        self,
        base: Subject,
        head: Subject,
        random: Collection[str],
        examiner: Examiner,
    ) -> None:
        self._sides = (base, head)
        self._random = random
        self._preparer, self._references = examiner.preparer, examiner.references
        self._workspace = examiner.workspace
        self._own = base.inputs.read(), head.inputs.read()
        self._names = partners(self._own[1], self._own[0])
        self._renamed: dict[str, str] = {}

    def compare(self, batches: Sequence[Inputs], rules: Rules) -> Changes:
        """`batches` are for head's file. The first two are alike, and tell what follows them."""
        pairs = [(self._for_base(batch), batch) for batch in batches]
        # Either file may take shapes, values or branches that the other has not.
        seeded = [self._preparer.inputs(self._sides[0], seed) for seed in (0, 1)]
        seen = {old.sha256 for old, _ in pairs}
        further = [*seeded, *self._old_branches([old for old, _ in pairs])]
        pairs += [(batch, self._for_head(batch)) for batch in further if batch.sha256 not in seen]
        sides = zip(self._sides, zip(*pairs, strict=True), strict=True)
        self._references.compute([Wanted(replace(s, reference=None), own) for s, own in sides])
        moved: list[OutputError] = []
        damage: list[OutputError] = []
        usable = []
        for pair in pairs:
            if outputs := self._outputs(pair):
                old, new = outputs
                usable.append(pair[1])
                damage += lost_values(old, new)
                steady = {name: values for name, values in old.items() if name not in self._random}
                moved += compare_outputs(in_types_of(new, old), steady, rules, feeds=pair[0].read())
                moved += () if self._random else surplus_items(old, new)
            else:
                moved += self._refusal(pair)
        if not usable:
            return self._apart()
        if violations(moved, rules) and len(usable) > 1:
            damage += self._ignored_inputs(*usable[:2])
        damage += self._new_noise()
        renamed = tuple((old, new) for old, new in self._renamed.items() if old != new)
        return Changes(worst_errors(moved, rules), worst_errors(damage, rules), renamed)

    def _old_branches(self, own: Sequence[Inputs]) -> tuple[Inputs, ...]:
        """Inputs for the base's other branches, which an export by tracing leaves out."""
        with suppress(SideError):
            return cover_branches(self._sides[0], own, (), self._preparer, self._workspace).probes
        return ()

    def _refusal(self, pair: tuple[Inputs, Inputs]) -> list[OutputError]:
        """Values that only the base's file takes. Other shapes are a matter of the interface."""
        with suppress(SideError):
            if pair[1].shapes == self._sides[1].inputs.shapes:
                problem = f"cannot be computed on the base's {pair[0].label}"
                old = self._references.outputs(self._sides[0], pair[0])
                return [OutputError(name=name, problem=problem) for name in old]
        return []

    def _new_noise(self) -> list[OutputError]:
        """As from a Dropout that was exported in training mode."""
        base, head = self._sides
        with suppress(SideError):
            if self._random:
                now = varying_outputs(head, head.inputs, self._references) & {*self._random}
                before = random_outputs(base, base.inputs, self._references)
                return [
                    OutputError(name=old, problem="is random, and the base's is not")
                    for old, new in self._renamed.items()
                    if new in now and old not in before
                ]
        return []

    def _apart(self) -> Changes:
        """Where no input suits both files, each on its own."""
        if not (outputs := self._outputs((self._sides[0].inputs, self._sides[1].inputs))):
            return Changes()
        problem = "cannot be compared, since no input suits both files"
        moved = tuple(OutputError(name=name, problem=problem) for name in outputs[0])
        damage = [*lost_values(*outputs)]
        second = (self._preparer.inputs(side, seed=1) for side in self._sides)
        if others := self._outputs((next(second), next(second))):
            damage += stopped_following(
                (outputs[0], others[0]), (outputs[1], others[1]), "the inputs"
            )
        return Changes(moved, tuple(damage))

    def _ignored_inputs(self, first: Inputs, second: Inputs) -> Iterator[OutputError]:
        one, other = first.read(), second.read()
        varied = [name for name in self._names if not np.array_equal(one[name], other[name])]
        variants: dict[str | None, Inputs] = {None: second}
        for name in varied[:_MOST_INPUTS_TRIED_ALONE] if len(varied) > 1 else ():
            if one[name].shape == other[name].shape:
                variants[name] = self._preparer.write(name, one | {name: other[name]})
        start = self._outputs((self._for_base(first), first))
        for alone, inputs in variants.items():
            if start and (end := self._outputs((self._for_base(inputs), inputs))):
                what = f"input {alone}" if alone else "the inputs"
                for error in stopped_following((start[0], end[0]), (start[1], end[1]), what):
                    is_few = start[1][error.name].size < FEW_VALUES
                    if not (is_few and self._moves_elsewhere(self._renamed[error.name], alone)):
                        yield error

    def _moves_elsewhere(self, output: str, alone: str | None) -> bool:
        """Whether head's output follows further inputs, or the one that is varied `alone`."""
        head, pairs = replace(self._sides[1], reference=None), []
        for number in range(1, _CONFIRMING_PAIRS + 1):
            one, other = (self._preparer.inputs(head, 2 * number + place) for place in (0, 1))
            if alone:
                other = self._preparer.write(alone, one.read() | {alone: other.read()[alone]})
            pairs.append((one, other))
        self._references.compute([Wanted(head, tuple(each for pair in pairs for each in pair))])
        for pair in pairs:
            with suppress(SideError, KeyError):
                if not is_still(*(self._references.outputs(head, each)[output] for each in pair)):
                    return True
        return False

    def _outputs(self, pair: tuple[Inputs, Inputs]) -> tuple[Arrays, Arrays] | None:
        """Both files' outputs, under the base's names. None if either refuses its inputs."""
        for own_files in (True, False):
            # A file that only its backend can run is stood for by its `reference`.
            with suppress(SideError):
                old, new = (
                    self._references.outputs(
                        replace(side, reference=None) if own_files else side, inputs
                    )
                    for side, inputs in zip(self._sides, pair, strict=True)
                )
                self._renamed = partners(old, new)
                items = {name: values for name, values in new.items() if name.endswith("]")}
                return old, items | {name: new[other] for name, other in self._renamed.items()}
        return None

    def _for_base(self, inputs: Inputs) -> Inputs:
        feeds = translated(inputs.read(), self._names, self._own[0], any_shape=True)
        return self._preparer.write(inputs.label, feeds)

    def _for_head(self, inputs: Inputs) -> Inputs:
        names = {old: new for new, old in self._names.items()}
        feeds = translated(inputs.read(), names, self._own[1], any_shape=True)
        return self._preparer.write(inputs.label, feeds)
