"""Measures how far a side's outputs are from the reference's."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import onnx

from perfgate.judge import compare_outputs
from perfgate.judge.conditioning import is_magnified_rounding
from perfgate.judge.damage import lost_values
from perfgate.judge.limits import size_of, worst_errors
from perfgate.judge.outputs import in_types_of, without_padding
from perfgate.judge.rules import L2_LIMITS
from perfgate.measure.accuracy.edges import nudged_feeds
from perfgate.measure.accuracy.references import References
from perfgate.measure.accuracy.unsigned_weights import has_integer_products, write_unsigned
from perfgate.records import Comparison, Doubt, OutputError, Rules
from perfgate.sides.subjects import Inputs, ModelFile, Preparer, Subject
from perfgate.system.arrays import Arrays
from perfgate.system.failure import SideError
from perfgate.system.workspace import Workspace
from perfgate.zoo import Precision, model_digest
from perfgate.zoo.model_file import read_model

Errors = tuple[OutputError, ...]
Answer = tuple[Inputs, Arrays]

# A hundredth of the limit on the L2 error is about one rounding, at every precision.
_NUDGE_OF_LIMIT = 0.01
# One nudge may well break a tie the way that the reference had it.
_NUDGES = 4
# Batches are judged together, so that a share of mismatches is one of many rows.
_POOL_BYTES = 32 * 1024**2


class Examiner:
    """Shared by all cases. Its methods raise SideError if the reference broke."""

    def __init__(self, preparer: Preparer, workspace: Workspace) -> None:
        self.preparer, self.workspace = preparer, workspace
        self.references = References(workspace)
        self._unsigned: dict[ModelFile, ModelFile | None] = {}
        self._known: dict[object, Errors] = {}

    def errors(
        self,
        subject: Subject,
        answers: Iterable[Answer],
        rules: Rules,
        random: Collection[str],
        earlier: Answer | None = None,
    ) -> Errors:
        """The worst for each output. With the `earlier` answer, their response is measured too."""
        errors: list[OutputError] = []
        for pool in self._pools(subject, answers):
            # Instances, and sides, mostly give the very same bytes.
            key = (subject.reference_model, rules, _digest([*pool, *filter(None, [earlier])]))
            if key not in self._known:
                found = self._compare(subject, pool, rules, random, earlier)
                if _largest(found) > L2_LIMITS[Precision.FP32] and (exact := self._exact(subject)):
                    with suppress(SideError):
                        found = min(
                            found, self._compare(exact, pool, rules, random, earlier), key=_largest
                        )
                self._known[key] = found
            errors += self._known[key]
        return worst_errors(errors, rules)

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
            seeded, specs = subject.inputs.read(), subject.case.entry.inputs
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

    def _pools(self, subject: Subject, answers: Iterable[Answer]) -> Iterator[list[Answer]]:
        """Runs of answers whose outputs have the same shapes, as their references do."""
        pool: list[Answer] = []
        layout, size = None, 0
        for inputs, actual in answers:
            sides = (actual, self.references.outputs(subject, inputs))
            own = [{name: (x.shape, x.dtype) for name, x in side.items()} for side in sides]
            if pool and (own != layout or own[0] != own[1] or size > _POOL_BYTES):
                yield pool
                pool, size = [], 0
            pool.append((inputs, actual))
            layout, size = own, size + sum(values.nbytes for values in actual.values())
        yield pool

    def _compare(
        self,
        subject: Subject,
        pool: Sequence[Answer],
        rules: Rules,
        random: Collection[str],
        earlier: Answer | None,
    ) -> Errors:
        actual = _joined([outputs for _, outputs in pool], rules)
        expected = _joined([self.references.outputs(subject, inputs) for inputs, _ in pool], rules)
        feeds, before = _joined([inputs.read() for inputs, _ in pool], rules), None
        if earlier:
            old = self.references.outputs(subject, earlier[0])
            before = earlier[1], without_padding(old, earlier[0].read(), rules)
        if subject.reference:
            actual = in_types_of(actual, expected)
        drawn = {
            name: expected.pop(name)
            for name in random
            if name in expected and rules.comparison(name) is not Comparison.IGNORE
        }
        broken = {error.name: error for error in lost_values(drawn, actual)}
        return compare_outputs(actual, expected, rules, before, feeds) + tuple(
            replace(
                broken.get(name, OutputError(name=name, doubt=Doubt.RANDOM)),
                compare=rules.comparison(name),
            )
            for name in sorted(drawn)
        )

    def _exact(self, subject: Subject) -> Subject | None:
        """With a second reference, if ONNX Runtime may get the model's integer products wrong."""
        source = subject.reference_model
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


def _joined(batches: Sequence[Arrays], rules: Rules) -> Arrays:
    if len(batches) == 1:
        return dict(batches[0])
    return {
        name: np.stack([batch[name] for batch in batches])
        if first.ndim == 0 or rules.comparison(name) is Comparison.BOXES
        else np.concatenate([batch[name] for batch in batches])
        for name, first in batches[0].items()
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
