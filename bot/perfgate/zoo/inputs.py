"""Makes a case's inputs. The same case and seed give the same values, on any side."""

import hashlib
import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from perfgate.errors import UsageError
from perfgate.system.arrays import Array, Arrays
from perfgate.text import format_names
from perfgate.zoo.cases import Case, listed_dims
from perfgate.zoo.conditions import Conditions, find_conditions
from perfgate.zoo.datasets import Block, Dataset
from perfgate.zoo.fetching import open_dataset
from perfgate.zoo.indices import INVALID_MODEL_ERRORS, index_limits
from perfgate.zoo.limits import MAX_INPUT_BYTES
from perfgate.zoo.model_file import read_model
from perfgate.zoo.rows import Stack, filled_up, in_stacks, numbered, row_bytes
from perfgate.zoo.sections import InputSpec
from perfgate.zoo.shapes import (
    ModelInput,
    Shape,
    declared_inputs,
    format_shape,
    has_free_batch,
    resolve_shapes,
)
from perfgate.zoo.spelling import suggest
from perfgate.zoo.tensor_files import read_tensor
from perfgate.zoo.values import checked, filled, padding_mask, seeded, uniform, whole_number_range

_SEEDED = InputSpec()
# As many as a sweep has seeds.
_TIMED_BATCHES = 3


class InputMaker:
    """The values to feed one case. `root` is the zoo's folder, and `dataset` the case's own.

    `rows` counts those of the dataset or else of the longest input file, and `batches` the runs
    that go through them. `limits` has the size of the table that each input indexes. `specs` are
    the zoo's, with the dataset as the `file` of the `columns`: the inputs that it gives.
    """

    def __init__(
        self, case: Case, model_path: Path, root: Path, dataset: Dataset | None = None
    ) -> None:
        model = read_model(model_path)
        self.dataset, self.specs = dataset, dict(case.entry.inputs)
        self._inputs = declared_inputs(model)
        self._samples = _read_samples(case, self._inputs, root)
        self._case, self._columns = case, [each for each in self._inputs if self._is_column(each)]
        self.columns = [each.name for each in self._columns]
        if dataset:
            self._start_with(dataset)
        self._shapes = _shapes(self._case, self._inputs, self._samples)
        self.limits = index_limits(model, self._shapes)
        self.conditions = Conditions()
        # Whether a model is valid is for its backend to say, with a better message than onnx's.
        with suppress(*INVALID_MODEL_ERRORS):
            self.conditions = find_conditions(model, self._shapes)
        for each in self._inputs:
            if each.name in self._samples:
                self._samples[each.name] = checked(self._samples[each.name], each)
        self._files = {
            name: sample
            for name, sample in self._samples.items()
            if sample.ndim and len(sample) > self._shapes[name][0]
        }
        if not dataset:
            lengths = [len(each) for each in self._samples.values() if each.ndim and each.size]
            self.rows = max(map(len, self._files.values()), default=max(lengths, default=0))
        self.batches = math.ceil(self.rows / case.batch) if dataset or self._files else 1

    @cached_property
    def sha256(self) -> str:
        """Covers every row that `stacks` gives, but not the model."""
        specs = [spec.model_dump(exclude={"file"}) for spec in self.specs.values()]
        digest = hashlib.sha256(repr((self.dataset and self.dataset.sha256, specs)).encode())
        for sample in self._samples.values():
            digest.update(np.ascontiguousarray(sample).tobytes())
        return digest.hexdigest()

    def make(self, seed: int = 0) -> Arrays:
        """The values in the model's order. Each seed takes the next batch of a file's rows."""
        return {
            each.name: np.asarray(
                self._values(each, self._shapes[each.name], seed), dtype=each.dtype, order="C"
            )
            for each in self._inputs
        }

    def stacks(self, most_runs: int, labels: Sequence[str] = ()) -> Iterator[Stack]:
        """Every row, with those of the dataset's other arrays that `labels` names."""
        batch, names = self._case.batch, self.columns
        if self.dataset:
            blocks = self.dataset.blocks(list(dict.fromkeys([*names, *labels])), batch)
        else:
            blocks = numbered(self.rows, batch * most_runs)
        usual_bytes, done = row_bytes(self._samples, names), 0
        for block in in_stacks(blocks, names, batch, most_runs, usual_bytes):
            runs = math.ceil(len(block.numbers) / batch)
            yield Stack(self._stacked(filled_up(block, runs * batch), done, runs), block, runs)
            done += runs

    def _stacked(self, block: Block, first_run: int, runs: int) -> Arrays:
        own = {each.name: checked(block.arrays[each.name], each) for each in self._columns}
        starts = {name: _first_rows(values, self._case.batch) for name, values in own.items()}
        shapes = _shapes(self._case, self._inputs, self._samples | starts)
        feeds = {}
        for each in self._inputs:
            name, shape = each.name, shapes[each.name]
            if name in own and own[name].ndim:
                values = own[name].reshape(runs, *shape)
            elif name in self._files:
                rows = self._files[name]
                values = rows[block.numbers % len(rows)].reshape(runs, *shape)
            elif name in self._samples or self.specs.get(name, _SEEDED).fill:
                values = np.broadcast_to(
                    own.get(name, self._values(each, shape, 0)), (runs, *shape)
                )
            else:
                seeds = range(first_run, first_run + runs)
                values = np.array([self._values(each, shape, seed) for seed in seeds])
            feeds[name] = np.asarray(values, dtype=each.dtype, order="C")
        return feeds

    def _is_column(self, each: ModelInput) -> bool:
        """Whether the dataset must give an input, since `inputs` says nothing of its values."""
        spec = self.specs.get(each.name, _SEEDED)
        is_given = spec.fill or spec.file or spec.range or spec.padding
        return self.dataset is not None and (each.name in self.dataset.names or not is_given)

    def _start_with(self, dataset: Dataset) -> None:
        """Its first rows are the ones to time, and decide the sizes of their free dimensions."""
        case, names = self._case, self.columns
        if missing := [name for name in names if name not in dataset.names]:
            cause = f"the dataset has no array for the input {missing[0]!r}"
            fix = f"it has {format_names(dataset.names, 8) or 'none'}"
            raise UsageError(f"{cause} ({fix}); add one, or give that input a `fill`")
        if not names:
            raise UsageError(
                "the dataset has none of the model's inputs; name its arrays as they are"
            )
        self.rows = dataset.count(names)
        first = next(dataset.blocks(names, case.batch))
        for each in self._columns:
            values = _first_rows(first.arrays[each.name], _TIMED_BATCHES * case.batch)
            self._samples[each.name] = values
            self.specs[each.name] = InputSpec(file="dataset")
            if values.ndim and each.dims and len(each.dims) != values.ndim:
                shapes = f"{format_shape(first.arrays[each.name].shape)} in the dataset"
                cause = f"the input {each.name!r} is {format_shape(each.dims)}, but {shapes}"
                raise UsageError(f"{cause}; the first axis of both must count rows")
            if (
                values.ndim
                and each.dims
                and each.dims[0] != case.batch
                and isinstance(each.dims[0], int)
            ):
                cause = f"axis 0 of the input {each.name!r} is fixed at {each.dims[0]}"
                raise UsageError(f"{cause}; use that `batch`, or leave the axis free")
        decided = {dim for each in self._columns for dim in each.dims or ()}
        if listed := decided.intersection(listed_dims(case.entry)):
            raise UsageError(f"the dataset decides {min(map(str, listed))}; remove it from `dims`")
        self._case = replace(case, dims={k: v for k, v in case.dims.items() if k not in decided})

    def _values(self, each: ModelInput, shape: Shape, seed: int) -> Array:
        spec = self.specs.get(each.name, _SEEDED)
        # A stream for each name, so that adding or reordering inputs leaves the others alone.
        random = np.random.default_rng([seed, zlib.crc32(each.name.encode())])
        if each.name in self._samples:
            return _batch(self._samples[each.name], shape, seed)
        if spec.fill:
            return filled(spec.fill, shape, each)
        if spec.padding:
            return padding_mask(spec.padding, shape, each, random)
        if spec.range:
            return uniform(*spec.range, shape, each, random)
        if (usual := self._usual(each)) is not None:
            return np.full(shape, usual)
        return seeded(self.limits.get(each.name), shape, each, random)

    def _usual(self, each: ModelInput) -> int | None:
        """For a single whole number, such as a sample rate: the first that the model tests for."""
        span = whole_number_range(each.dtype)
        if span is None or math.prod(self._shapes[each.name]) != 1 or each.name in self.limits:
            return None
        tested = self.conditions.equals.get(each.name, ())
        return next((int(value) for value in tested if 1 < value < span[1]), None)


def make_inputs(case: Case, model_path: Path, root: Path, seed: int = 0) -> Arrays:
    return InputMaker(case, model_path, root, open_dataset(case.entry, root)).make(seed)


def input_shapes(case: Case, model_path: Path, root: Path) -> dict[str, Shape]:
    """Return the shapes that `make_inputs` would give, without making the values."""
    if case.entry.dataset:
        return {name: x.shape for name, x in make_inputs(case, model_path, root).items()}
    inputs = declared_inputs(read_model(model_path))
    return _shapes(case, inputs, _read_samples(case, inputs, root))


def _read_samples(case: Case, inputs: Sequence[ModelInput], root: Path) -> Arrays:
    names = [each.name for each in inputs]
    for name in case.entry.inputs:
        if name not in names:
            raise UsageError(f"the model has no input {name!r}; {suggest(name, names)}")
    specs = case.entry.inputs.items()
    return {name: read_tensor(root / spec.file, name) for name, spec in specs if spec.file}


def _shapes(
    case: Case, inputs: Sequence[ModelInput], samples: Mapping[str, Array]
) -> dict[str, Shape]:
    given = {name: spec.shape for name, spec in case.entry.inputs.items() if spec.shape is not None}
    for each in inputs:
        if each.name in samples:
            given[each.name] = _sample_shape(samples[each.name], each, case, given.get(each.name))
    shapes = resolve_shapes(case, inputs, given)
    size_bytes = sum(
        math.prod(filter(None, shapes[each.name])) * each.dtype.itemsize for each in inputs
    )
    if size_bytes > MAX_INPUT_BYTES:
        cause = f"the inputs of {case.id!r} are over the limit of {MAX_INPUT_BYTES // 1024**3} GiB"
        raise UsageError(f"{cause}; lower the batch or the dimensions")
    return shapes


def _sample_shape(sample: Array, model_input: ModelInput, case: Case, given: Shape | None) -> Shape:
    """Take a file's shape, with as many rows as a batch has where its leading axis is one."""
    if given is not None and given != sample.shape:
        cause = f"the file for {model_input.name!r} is {format_shape(sample.shape)}"
        raise UsageError(f"{cause}, but `shape` says {format_shape(given)}; remove `shape`")
    if given is not None or not (sample.ndim and sample.size):
        return sample.shape
    is_fixed_batch = (model_input.dims or ())[:1] == (case.batch,) and len(sample) > case.batch
    is_batched = has_free_batch(model_input, case) or is_fixed_batch
    return (case.batch, *sample.shape[1:]) if is_batched else sample.shape


def _first_rows(values: Array, count: int) -> Array:
    return values[np.arange(count) % len(values)] if values.ndim else values


def _batch(sample: Array, shape: Shape, number: int) -> Array:
    """The last batch is filled up with the first rows."""
    if sample.shape == shape:
        return sample
    first = number * shape[0] if len(sample) > shape[0] else 0
    return sample[np.arange(first, first + shape[0]) % len(sample)]
