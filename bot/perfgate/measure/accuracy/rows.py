"""Puts both sides through every row of the zoo's data, a stack of batches at a time."""

import itertools
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np

from perfgate.errors import UsageError
from perfgate.judge import compare_outputs
from perfgate.judge.damage import lost_values
from perfgate.judge.limits import is_violation, worst_errors
from perfgate.judge.outputs import in_types_of
from perfgate.judge.pooling import Pool
from perfgate.measure.accuracy.changes import Changes
from perfgate.measure.accuracy.examiner import Errors, Examiner, in_batches
from perfgate.measure.accuracy.held import Rows
from perfgate.measure.accuracy.interface import partners, translated
from perfgate.measure.accuracy.tallies import Tallies
from perfgate.records import Failure, Role, Rules
from perfgate.sides.subjects import Inputs, Subject, write_inputs
from perfgate.system.arrays import Arrays, read_arrays, write_arrays
from perfgate.system.failure import SideError
from perfgate.system.progress import Activity, Progress, Stage
from perfgate.system.stacks import run_each, stretches
from perfgate.zoo.datasets import Block
from perfgate.zoo.rows import Stack

# A side's outputs for a subject, which may have the other side's file. Raises SideError.
Run = Callable[[Subject, Inputs], Arrays]

# A stack's inputs and outputs. Comparing takes about twenty times that in memory.
_STACK_BYTES = 2 * 1024**2
# A stack has one `timeout`, so a model that is large, and therefore slow, gets short ones.
_MODEL_BYTES_A_STACK = 256 * 1024**2
_MOST_RUNS = 1024
# One worker computes the references of this many stacks, which wait on disk meanwhile.
_STACKS_A_WINDOW = 128
_BETWEEN_PROGRESS_S = 2.0
_SPOILS_A_STACK = 8


@dataclass(frozen=True)
class Result:
    """`errors` is None where no reference was asked, or `failure` says why it broke."""

    errors: Errors | None
    failure: Failure | None
    tallies: Tallies


class RowCheck:
    """Run head first. With `compares_files`, the base's outputs are then compared with head's.

    `first_outputs` are each side's for its timed inputs. `names` has the base's name for each of
    head's inputs. `spoiled` is what the comparison makes of one row's outputs for another's.
    """

    def __init__(
        self,
        rows: Rows,
        first_outputs: Mapping[Role, Arrays],
        names: Mapping[str, str],
        random: Collection[str],
        examiner: Examiner,
        *,
        compares_files: bool,
    ) -> None:
        self._rows, self._first_outputs, self._names = rows, first_outputs, names
        self._random, self._examiner = random, examiner
        self._kept = Path(mkdtemp(dir=examiner.workspace.scratch)) if compares_files else None
        self._first_run: tuple[Arrays, Arrays] | None = None
        self.spoiled: Errors = ()
        # The data's owner decides, so that its cached references serve every change.
        owner = rows.owner
        outputs = first_outputs.get(owner.side.role, first_outputs[Role.HEAD])
        run_bytes = owner.inputs.path.stat().st_size + sum(x.nbytes for x in outputs.values())
        by_time = _MODEL_BYTES_A_STACK // owner.model.path.stat().st_size
        self._most_runs = max(min(_STACK_BYTES // run_bytes, by_time, _MOST_RUNS), 1)
        self.changes = Changes()

    def run(self, role: Role, subject: Subject, run: Run, rules: Rules, *, checks: bool) -> Result:
        """With `checks`, the outputs are compared with the reference's. Raises SideError."""
        errors, moved, failure = Pool(rules), Pool(rules), None
        outputs = self._renamed_outputs(self._rows.owner.side.role, role)
        tallies = Tallies(self._rows, outputs, self._examiner.workspace.scratch)
        stage = Stage(Activity.FEEDING, subject.case.id, total=self._rows.maker.rows, side=role)
        progress = _Meter(self._examiner.workspace.progress, stage)
        for window in self._windows(role, subject, tallies):
            if checks and not failure:
                failure = self._examiner.references.failure(subject, [x for *_, x in window])
            for place, block, inputs in window:
                found = self._outputs(subject, inputs, run)
                tallies.add(block, inputs, found)
                if checks and not failure:
                    answer = inputs, found
                    errors.add(
                        self._examiner.errors(subject, answer, rules, self._random), inputs.runs
                    )
                if role is Role.HEAD:
                    self._spoil(inputs, found, rules)
                if self._kept:
                    self._compare_files(role, self._kept / str(place), inputs, found, moved, rules)
                progress.advance(len(block.numbers))
        self.changes = replace(self.changes, moved=moved.errors())
        return Result(errors.errors() if checks and not failure else None, failure, tallies)

    def close(self) -> None:
        for file in self._kept.glob("*") if self._kept else ():
            file.unlink()

    def _windows(
        self, role: Role, subject: Subject, tallies: Tallies
    ) -> Iterator[list[tuple[int, Block, Inputs]]]:
        owner, own = self._rows.owner, subject.inputs.read()
        stacks = enumerate(self._rows.maker.stacks(self._most_runs, tallies.label_arrays))
        names = self._input_names(owner.side.role, role)
        while True:
            with TemporaryDirectory(dir=self._examiner.workspace.scratch) as folder:
                window = []
                try:
                    for place, stack in itertools.islice(stacks, _STACKS_A_WINDOW):
                        feeds = _carried(stack, names, own) if names is not None else stack.feeds
                        inputs = write_inputs(Path(folder), self._rows.label, feeds, stack.runs)
                        window.append((place, _only_labels(stack, tallies.label_arrays), inputs))
                except UsageError as error:
                    raise SideError(error.message) from error
                if not window:
                    return
                yield window

    def _input_names(self, source: Role, role: Role) -> Mapping[str, str] | None:
        if source is role:
            return None
        return self._names if source is Role.HEAD else {b: h for h, b in self._names.items()}

    def _renamed_outputs(self, source: Role, role: Role) -> Mapping[str, str]:
        """`role`'s name for each output of `source`."""
        own = self._first_outputs.get(role, self._first_outputs[Role.HEAD])
        return partners(self._first_outputs.get(source, own), own)

    def _outputs(self, subject: Subject, inputs: Inputs, run: Run) -> Arrays:
        """A worker goes through the stack by itself, and any other program gets each batch."""
        if subject.backend.takes_stacks:
            return run(subject, inputs)
        folder = inputs.path.parent
        return run_each(
            lambda x: run(subject, write_inputs(folder, inputs.label, x)), inputs.read()
        )

    def _spoil(self, inputs: Inputs, found: Arrays, rules: Rules) -> None:
        """Neighbours are often alike, so rows from all over the data stand in for the first."""
        if self.spoiled and all(is_violation(error, rules) for error in self.spoiled):
            return
        _, (outputs,) = next(stretches(inputs.runs, found))
        runs = min(map(len, outputs.values()), default=0)
        for at in range(0, runs, max(runs // _SPOILS_A_STACK, 1)):
            own = {name: x[at, ...] for name, x in outputs.items() if name not in self._random}
            if self._first_run is None:
                self._first_run = own, {name: x[at, ...] for name, x in inputs.read().items()}
            first, feeds = self._first_run
            errors = compare_outputs(own, first, rules, (own, own), feeds)
            self.spoiled = worst_errors([*self.spoiled, *errors], rules)

    def _compare_files(
        self, role: Role, kept: Path, inputs: Inputs, found: Arrays, moved: Pool, rules: Rules
    ) -> None:
        if role is Role.HEAD:
            write_arrays(kept, found)
            return
        names, damage = self._renamed_outputs(Role.BASE, Role.HEAD), [*self.changes.damage]
        for runs, feeds, (old, own) in in_batches(inputs, rules, found, read_arrays(kept)):
            new = {name: own[names.get(name, name)] for name in old if names.get(name, name) in own}
            damage += lost_values(old, new)
            steady = {name: values for name, values in old.items() if name not in self._random}
            moved.add(compare_outputs(in_types_of(new, old), steady, rules, feeds=feeds), runs)
        self.changes = replace(self.changes, damage=worst_errors(damage, rules))


class _Meter:
    def __init__(self, progress: Progress, stage: Stage) -> None:
        self._progress, self._stage = progress, stage
        self._started = self._shown = time.monotonic()
        progress.advance(stage, 0.0, None)

    def advance(self, rows: int) -> None:
        self._stage = stage = replace(self._stage, count=self._stage.count + rows)
        if (now := time.monotonic()) - self._shown >= _BETWEEN_PROGRESS_S:
            self._shown, share = now, min(stage.count / stage.total, 1)
            self._progress.advance(stage, share, (now - self._started) * (1 - share) / share)


def _carried(stack: Stack, names: Mapping[str, str], own: Arrays) -> Arrays:
    """For the other side's file. An input that only it has keeps its timed values."""
    stacked = {name: np.broadcast_to(x, (stack.runs, *x.shape)) for name, x in own.items()}
    return translated(stack.feeds, names, stacked, any_shape=True)


def _only_labels(stack: Stack, labels: Collection[str]) -> Block:
    """What a metric needs of it, while its inputs wait on disk."""
    arrays = {name: stack.block.arrays[name].copy() for name in labels}
    return Block(arrays, stack.block.numbers)
