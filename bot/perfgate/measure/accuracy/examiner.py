"""Measures how far a side's outputs are from the reference's."""

import hashlib
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import onnx

from perfgate.judge import compare_outputs, violations
from perfgate.judge.conditioning import is_magnified_rounding
from perfgate.judge.damage import lost_values, surplus_items
from perfgate.judge.limits import size_of
from perfgate.judge.outputs import in_types_of, without_padding
from perfgate.judge.padding import USUAL_MASK
from perfgate.judge.pooling import Pool
from perfgate.judge.rules import L2_LIMITS
from perfgate.measure.accuracy.edges import nudged_feeds
from perfgate.measure.accuracy.references import References
from perfgate.measure.accuracy.unsigned_weights import has_integer_products, write_unsigned
from perfgate.records import Comparison, Doubt, OutputError, Rules
from perfgate.sides.preparing import Preparer
from perfgate.sides.subjects import Inputs, ModelFile, Subject
from perfgate.system.arrays import Arrays
from perfgate.system.failure import SideError
from perfgate.system.stacks import stretches
from perfgate.system.workspace import Workspace
from perfgate.zoo import Precision, model_digest
from perfgate.zoo.model_file import read_model

Errors = tuple[OutputError, ...]
Answer = tuple[Inputs, Arrays]

# A hundredth of the limit on the L2 error is about one rounding, at every precision.
_NUDGE_OF_LIMIT = 0.01
# One nudge may well break a tie the way that the reference had it.
_NUDGES = 4
_EXACT = L2_LIMITS[Precision.FP32]


class Examiner:
    """Shared by all cases. Its methods raise SideError if the reference broke."""

    def __init__(self, preparer: Preparer, workspace: Workspace) -> None:
        self.preparer, self.workspace = preparer, workspace
        self.references = References(workspace)
        self._unsigned: dict[ModelFile, ModelFile | None] = {}
        self._writing = threading.Lock()
        self._known: dict[object, Errors] = {}

    def errors(
        self,
        subject: Subject,
        answer: Answer,
        rules: Rules,
        random: Collection[str],
        earlier: Answer | None = None,
    ) -> Errors:
        """One for each output. With the `earlier` answer, their response is measured too."""
        if answer[0].runs:
            return self._least_errors(subject, answer, rules, random, None)
        # Instances, and sides, mostly give the very same bytes.
        key = (subject.reference_model, rules, _digest(filter(None, [answer, earlier])))
        if key not in self._known:
            self._known[key] = self._least_errors(subject, answer, rules, random, earlier)
        return self._known[key]

    def spoiled(
        self, subject: Subject, other: Inputs | None, rules: Rules, random: Collection[str]
    ) -> Errors:
        """What the comparison makes of a backend that answers for `other` inputs, or shuffles."""
        expected = self.references.outputs(subject, subject.inputs)
        expected = {name: values for name, values in expected.items() if name not in random}
        feeds = subject.inputs.read()
        if other:
            stale = self.references.outputs(subject, other)
            return compare_outputs(stale, expected, rules, (stale, stale), feeds)
        shuffled = {name: _shuffled(values) for name, values in expected.items()}
        return compare_outputs(shuffled, expected, rules, feeds=feeds)

    def magnifies_rounding(
        self, subject: Subject, inputs: Inputs, errors: Errors, rules: Rules
    ) -> bool:
        """Whether the reference is so much less steady on `inputs` as to explain the errors."""

        def shifts(given: Inputs, seed: int) -> list[OutputError]:
            seeded, specs = subject.inputs.read(), self.preparer.maker(subject).specs
            feeds = nudged_feeds(given.read(), seeded, specs, _NUDGE_OF_LIMIT * rules.l2, seed)
            nudged = self.preparer.write(f"{given.label}, slightly moved", feeds)
            moved, still = (self.references.outputs(subject, each) for each in (nudged, given))
            found = {error.name: error for error in compare_outputs(moved, still, rules)}
            return [found.get(error.name, OutputError(name=error.name)) for error in errors]

        with suppress(SideError):
            typical = shifts(subject.inputs, 0)
            own = (shifts(inputs, seed) for seed in range(_NUDGES))
            return any(is_magnified_rounding(errors, each, typical, rules) for each in own)
        return False

    def _least_errors(
        self,
        subject: Subject,
        answer: Answer,
        rules: Rules,
        random: Collection[str],
        earlier: Answer | None,
    ) -> Errors:
        found = self._compare(subject, answer, rules, random, earlier)
        # A second reference for every stack would double a dataset's cost.
        is_off = violations(found, rules) if answer[0].runs else _largest(found) > _EXACT
        if is_off and (exact := self._exact(subject)):
            with suppress(SideError):
                return min(
                    found, self._compare(exact, answer, rules, random, earlier), key=_largest
                )
        return found

    def _compare(
        self,
        subject: Subject,
        answer: Answer,
        rules: Rules,
        random: Collection[str],
        earlier: Answer | None,
    ) -> Errors:
        (inputs, outputs), before, pool = answer, None, Pool(rules)
        if earlier:
            old = self.references.outputs(subject, earlier[0])
            before = earlier[1], without_padding(old, earlier[0].read(), rules)
        right = self.references.outputs(subject, inputs)
        for runs, feeds, (actual, expected) in in_batches(inputs, rules, outputs, right):
            actual = in_types_of(actual, expected) if subject.reference else actual
            pool.add(() if random else surplus_items(expected, actual), runs)
            drawn = {
                name: expected.pop(name)
                for name in sorted(random)
                if name in expected and rules.comparison(name) is not Comparison.IGNORE
            }
            broken = {error.name: error for error in lost_values(drawn, actual)}
            doubted = (broken.get(n, OutputError(name=n, doubt=Doubt.RANDOM)) for n in drawn)
            pool.add(compare_outputs(actual, expected, rules, before, feeds), runs)
            pool.add((replace(each, compare=rules.comparison(each.name)) for each in doubted), runs)
        return pool.errors()

    def _exact(self, subject: Subject) -> Subject | None:
        """With a second reference, if ONNX Runtime may get the model's integer products wrong."""
        source = subject.reference_model
        with self._writing:
            if source not in self._unsigned:
                self._unsigned[source] = self._write_unsigned(source)
        unsigned = self._unsigned[source]
        return replace(subject, reference=unsigned) if unsigned else None

    def _write_unsigned(self, source: ModelFile) -> ModelFile | None:
        path = self.workspace.scratch / f"{source.sha256}-unsigned.onnx"
        # ONNX refuses external data behind links.
        with suppress(onnx.checker.ValidationError):
            if has_integer_products(read_model(source.path)) and write_unsigned(source.path, path):
                return ModelFile(path, model_digest(path))
        return None


def read_masks(inputs: Inputs, named: Iterable[str | None]) -> Arrays:
    """Comparing and scoring need nothing else of the inputs, so most stacks are not read again."""
    masks = {USUAL_MASK, *named}
    return inputs.read() if any(each.name in masks for each in inputs.shapes) else {}


def in_batches(
    inputs: Inputs, rules: Rules, *outputs: Arrays
) -> Iterator[tuple[int, Arrays, list[Arrays]]]:
    """A count of runs, with their masks and each of `outputs` as if they were one large batch."""
    feeds = read_masks(inputs, (rule.mask for rule in rules.outputs))
    if not inputs.runs:
        yield 1, feeds, list(outputs)
        return
    for runs, sides in stretches(inputs.runs, *outputs):
        count, fed = runs.stop - runs.start, {name: x[runs] for name, x in feeds.items()}
        shapes = [[values.shape for values in side.values()] for side in sides]
        if count > 1 and all(each == shapes[0] for each in shapes):
            yield count, _joined(fed, rules), [_joined(side, rules) for side in sides]
            continue
        for at in range(count):
            own, *each = ({name: x[at, ...] for name, x in side.items()} for side in (fed, *sides))
            yield 1, own, each


def _joined(stacked: Arrays, rules: Rules) -> Arrays:
    """A detector's outputs keep an axis for the images, and a lone vector one for the runs."""

    def stays(name: str, values: np.ndarray) -> bool:
        compare = rules.comparison(name)
        is_vector = values.ndim == 2 and (compare.is_averaged or compare is Comparison.TOPK)
        return values.ndim == 1 or is_vector or compare is Comparison.BOXES

    return {
        name: x if stays(name, x) else x.reshape(x.shape[0] * x.shape[1], *x.shape[2:])
        for name, x in stacked.items()
    }


def _digest(answers: Iterable[Answer]) -> bytes:
    digest = hashlib.sha256()
    for inputs, outputs in answers:
        for name, values in outputs.items():
            digest.update(ascii((inputs.sha256, name, values.dtype, values.shape)).encode())
            digest.update((values.astype(str) if values.dtype.hasobject else values).tobytes())
    return digest.digest()


def _shuffled(values: np.ndarray) -> np.ndarray:
    if values.size == 1 and values.dtype.kind not in "bOSU":
        return np.asarray(values + values)
    return np.random.default_rng(0).permutation(values.ravel()).reshape(values.shape)


def _largest(errors: Iterable[OutputError]) -> float:
    return max((max(size_of(error), error.mismatch or 0) for error in errors), default=0)
