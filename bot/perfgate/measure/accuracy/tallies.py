"""One side's built-in metrics, as its outputs for a dataset's rows come in."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from perfgate.errors import UsageError
from perfgate.judge.scoring import (
    Scores,
    embed_rows,
    metric_value,
    pair_scores,
    score_retrieval,
    score_rows,
)
from perfgate.measure.accuracy.examiner import read_masks
from perfgate.measure.accuracy.held import Rows
from perfgate.records import MetricPairing, MetricValue
from perfgate.sides.subjects import Inputs
from perfgate.system.arrays import Array, Arrays
from perfgate.system.digests import digest_values
from perfgate.system.stacks import stretches
from perfgate.zoo.datasets import Block
from perfgate.zoo.metrics import Metric, MetricKind
from perfgate.zoo.spelling import suggest


class Tallies:
    """`outputs` has this side's name for each output, as the metrics name them."""

    def __init__(self, rows: Rows, outputs: Mapping[str, str], scratch: Path) -> None:
        self._own = {name: _Tally(m, rows, outputs, scratch) for name, m in rows.metrics.items()}
        self.label_arrays = [t.metric.label_array for t in self._own.values() if not t.problem]

    def add(self, block: Block, inputs: Inputs, outputs: Arrays) -> None:
        """`block` has the labels of the real rows, which the stack may end in copies of."""
        if not (working := [tally for tally in self._own.values() if not tally.problem]):
            return
        feeds, batch = read_masks(inputs, (each.metric.mask for each in working)), working[0].batch
        for runs, (found,) in stretches(inputs.runs, outputs):
            real = block.take(slice(runs.start * batch, runs.stop * batch))
            count = len(real.numbers)
            fed = {name: _by_row(x[runs], batch)[:count] for name, x in feeds.items()}
            for tally in working:
                tally.add(real, fed, found)

    def values(self) -> list[MetricValue]:
        return [tally.value(name) for name, tally in self._own.items()]

    def paired_with(self, base: "Tallies") -> list[MetricPairing]:
        return [
            pair_scores(name, tally.metric, theirs, ours)
            for name, tally in self._own.items()
            if (ours := tally.scores) and (theirs := base._own[name].scores)
        ]


class _Tally:
    """It keeps two numbers for each row. Embeddings wait in a file."""

    def __init__(
        self, metric: Metric, rows: Rows, outputs: Mapping[str, str], scratch: Path
    ) -> None:
        self.metric, self.batch, self._rows = metric, rows.owner.case.batch, rows.maker.rows
        self._name = metric.output or next(iter(outputs), "")
        self._output, self._scratch = outputs.get(self._name), scratch
        self._scores = Scores(np.zeros(self._rows), np.zeros(self._rows))
        self._vectors: Array | None = None
        self._groups: dict[int, Array] = {}
        self.problem, self._basis = None, ""
        try:
            if (dataset := rows.maker.dataset) is None:
                raise UsageError("it needs a `dataset`")
            self._basis = digest_values(dataset.sha256, metric.definition)[:12]
            if dataset.count([*rows.maker.columns, metric.label_array]) != dataset.count(
                [metric.label_array]
            ):
                raise UsageError(f"the dataset's {metric.label_array} has no rows")
            if self._output is None:
                raise UsageError(
                    f"the model has no output {self._name!r}; {suggest(self._name, outputs)}"
                )
        except UsageError as error:
            self.problem = error.message

    def add(self, block: Block, feeds: Arrays, outputs: Arrays) -> None:
        labels, count = block.arrays[self.metric.label_array], len(block.numbers)
        try:
            if self._output not in outputs:
                raise ValueError("is missing")
            stacked = outputs[self._output]
            if self.batch > 1 and stacked.shape[1:2] != (self.batch,):
                raise ValueError(
                    f"has shape {list(stacked.shape[1:])}, and so no row for each input"
                )
            output = _by_row(stacked, self.batch)[:count]
            if self.metric.kind is MetricKind.RECALL:
                self._keep(block, embed_rows(self.metric, output, feeds), labels)
            else:
                scores = score_rows(self.metric, output, labels, feeds)
                self._scores.sums[block.numbers] = scores.sums
                self._scores.counts[block.numbers] = scores.counts
        except ValueError as misfit:
            self.problem = self.problem or f"output {self._name} {misfit}"

    @cached_property
    def scores(self) -> Scores | None:
        """Ask once all rows are in."""
        scores = self._scores
        if self._vectors is not None and not self.problem:
            labels = np.array([self._groups[row] for row in range(self._rows)])
            scores = score_retrieval(self.metric, self._vectors, labels)
        if not (self.problem or scores.counts.any()):
            self.problem = "no row has a label to score; recall needs rows that share one"
        return None if self.problem else scores

    def value(self, name: str) -> MetricValue:
        value = metric_value(self.metric, self.scores) if self.scores else None
        return MetricValue(
            name=name, value=value, problem=self.problem, rows=self._rows, basis=self._basis
        )

    def _keep(self, block: Block, vectors: Array, labels: Array) -> None:
        if labels.size != len(vectors):
            raise ValueError(
                "has several labels for a row; give rows that belong together one label"
            )
        if self._vectors is None:
            with TemporaryFile(dir=self._scratch) as file:
                shape = self._rows, vectors.shape[1]
                self._vectors = np.memmap(file, np.float32, "w+", shape=shape)
        self._vectors[block.numbers] = vectors
        self._groups.update(zip(block.numbers.tolist(), labels.ravel().tolist(), strict=True))


def _by_row(stacked: Array, batch: int) -> Array:
    """What lacks an axis for the batch, as a squeezed output does, counts for each of its rows."""
    if stacked.shape[1:2] != (batch,):
        return stacked.repeat(batch, axis=0)
    return stacked.reshape(len(stacked) * batch, *stacked.shape[2:])
