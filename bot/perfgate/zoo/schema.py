"""The keys of `models.yaml` as types. Their docstrings are the help that editors show."""

import re
from collections.abc import Iterable
from enum import StrEnum
from functools import partial, reduce
from operator import or_
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    TypeAdapter,
    model_validator,
)

from perfgate.records import Comparison
from perfgate.zoo import spelling
from perfgate.zoo.backends import BY_KEY, BY_WORD, BackendWord, parse_backend
from perfgate.zoo.backends.spec import BackendSpec
from perfgate.zoo.fields import Arguments, Keyword, Name, NonEmpty, Section, Text
from perfgate.zoo.metrics import Metric
from perfgate.zoo.precision import Precision
from perfgate.zoo.sources import (
    CommandDataset,
    CommandSource,
    DatasetSource,
    Source,
    parse_dataset,
    parse_source,
    portable_path,
)
from perfgate.zoo.units import parse_bytes, parse_duration_ms

# A top-level key that starts with one of these only holds anchors, as in Compose and GitLab CI.
ANCHOR_KEYS = ("x-", ".")


class Padding(StrEnum):
    """The end of a mask's rows that holds the zeros."""

    RIGHT = "right"
    LEFT = "left"


def _checksum(text: str) -> str:
    digest = text.lower().removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise ValueError("write the 64 hexadecimal digits that sha256sum prints")
    return digest


def _variable_name(text: str) -> str:
    if "=" in text:
        raise ValueError("write variables as NAME: VALUE")
    return text


def _suite_name(text: str) -> str:
    if "," in text:
        raise ValueError("put several suites in brackets: [pr, nightly]")
    return text


def _source(value: object) -> Source:
    if isinstance(value, dict):
        return CommandSource.model_validate(value)
    return value if isinstance(value, Source) else parse_source(_NAME.validate_python(value))


def _dataset(value: object) -> DatasetSource:
    if isinstance(value, dict):
        return CommandDataset.model_validate(value)
    if isinstance(value, DatasetSource):
        return value
    return parse_dataset(_NAME.validate_python(value))


def _written_source(source: Source | DatasetSource) -> object:
    return source.model_dump() if isinstance(source, Section) else str(source)


def _argument_lists(value: object) -> object:
    if not isinstance(value, list | tuple) or any(isinstance(each, str) for each in value):
        raise ValueError("write a list of argument lists: [[cmake, -B, build], [make, -C, build]]")
    return value


Number = Annotated[int | float, PlainValidator(spelling.parse_number, json_schema_input_type=float)]
_Percentage = BeforeValidator(spelling.as_share, json_schema_input_type=float | str)
Share = Annotated[float, Field(ge=0), _Percentage]
_WithSign = Annotated[str, Field(pattern="%$")]
Threshold = Annotated[
    float,
    PlainValidator(spelling.parse_threshold, json_schema_input_type=_WithSign),
    PlainSerializer(spelling.format_percentage),
]
Growth = Annotated[
    float,
    PlainValidator(spelling.parse_percentage, json_schema_input_type=_WithSign),
    PlainSerializer(spelling.format_percentage),
]
_Source = Annotated[
    Source,
    PlainValidator(_source, json_schema_input_type=str | CommandSource),
    PlainSerializer(_written_source),
]
_WRITTEN_BACKEND: Any = reduce(or_, BY_KEY.values(), BackendWord)
_Backend = Annotated[
    BackendSpec,
    PlainValidator(parse_backend, json_schema_input_type=_WRITTEN_BACKEND | list[_WRITTEN_BACKEND]),
    PlainSerializer(lambda spec: spec.written()),
]
_Dataset = Annotated[
    DatasetSource,
    PlainValidator(_dataset, json_schema_input_type=str | CommandDataset),
    PlainSerializer(_written_source),
]
_Setup = Annotated[tuple[Arguments, ...], BeforeValidator(_argument_lists)]
_Path = Annotated[Name, AfterValidator(portable_path)]
_Precision = Annotated[Precision, BeforeValidator(spelling.as_precision)]
_NAME: TypeAdapter[str] = TypeAdapter(Name)
_Whole = BeforeValidator(spelling.as_whole_number)
_Size = Annotated[NonNegativeInt, _Whole]
_Count = Annotated[PositiveInt, _Whole]
_SIZE: TypeAdapter[int] = TypeAdapter(_Size)
_SIZES: TypeAdapter[tuple[int, ...]] = TypeAdapter(Annotated[tuple[_Size, ...], NonEmpty])


def _one_or_more(item: Any) -> BeforeValidator:
    return BeforeValidator(spelling.as_list, json_schema_input_type=item | list[item])


def _one_or_list(
    one: TypeAdapter[int], many: TypeAdapter[tuple[int, ...]], value: object
) -> object:
    """Keeps a list of one apart from a single value, since only a list shows in the id."""
    return (many if isinstance(value, list | tuple) else one).validate_python(value)


_Sizes = Annotated[int | tuple[int, ...], BeforeValidator(partial(_one_or_list, _SIZE, _SIZES))]

_COUNT: TypeAdapter[int] = TypeAdapter(_Count)
_COUNTS: TypeAdapter[tuple[int, ...]] = TypeAdapter(Annotated[tuple[_Count, ...], NonEmpty])
_Counts = Annotated[int | tuple[int, ...], BeforeValidator(partial(_one_or_list, _COUNT, _COUNTS))]


class InputSpec(Section):
    """How to make one input. Without any key it is filled with seeded values."""

    shape: tuple[_Size, ...] | None = None
    """The whole shape, where the model leaves dimensions free."""
    range: tuple[Number, Number] | None = None
    """Uniform values from the first number up to, but without, the second."""
    padding: Annotated[Padding, Keyword] | None = None
    """A mask: rows of ones, of seeded lengths, padded with zeros at this end."""
    fill: Annotated[tuple[Number, ...], NonEmpty, _one_or_more(float)] | None = None
    """One value for every element, or a list of values for the last axis."""
    file: _Path | None = None
    """A .npy, .npz or .pb file with the values, relative to the zoo."""

    @model_validator(mode="after")
    def _has_one_kind_of_values(self) -> Self:
        kinds = ("range", "padding", "fill", "file")
        given = [kind for kind in kinds if getattr(self, kind) is not None]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} each give the values; keep one")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("the range is empty; write [LOW, HIGH] with LOW below HIGH")
        return self


class OutputSpec(Section):
    """How to judge one output."""

    compare: Annotated[Comparison, Keyword] = Comparison.TENSOR
    """The comparison, where the error of the whole tensor would mislead."""
    mask: Name | None = None
    """The input whose zeros mark padding. By default attention_mask, where its shape fits."""


class Tolerance(Section):
    """Accuracy limits. One that is left out follows from the precision."""

    l2: Share | None = None
    """The largest relative L2 error of a float output."""
    worst: Share | None = None
    """The largest error of one element, over the output's largest magnitude."""
    mismatch: Annotated[float, Field(ge=0, le=1), _Percentage] | None = None
    """The share of an integer output's elements, or of top classes, that may differ."""
    kl: Annotated[float, Field(ge=0)] | None = None
    """For `compare: logits`: the largest mean KL divergence, in nats. By default 0.02."""
    cosine: Annotated[float, Field(ge=0, le=1), _Percentage] | None = None
    """For `compare: cosine`: the least mean cosine. By default 0.98."""


class Thresholds(Section):
    """How much each cost may grow before the gate fails. Most may double by default."""

    compile_time: Growth | None = None
    """The time to load the model, compiling and tuning included."""
    peak_memory: Growth | None = None
    """The most device memory in use at once."""
    steps: Growth | None = None
    """The number of steps in the engine's plan."""
    p99: Growth | None = None
    """The 99th percentile of a run's time."""
    whole_call: Growth | None = None
    """The time of a call from the caller's arrays and back, with the copies."""
    soak_memory: Growth | None = None
    """The memory of one instance, from early to late in a sweep's soak. By default 0%."""
    soak_time: Growth | None = None
    """The time of a call at the end of a sweep's soak, over a fresh instance's. By default 25%."""


_Duration = Annotated[
    float,
    PlainValidator(parse_duration_ms, json_schema_input_type=str),
    PlainSerializer(lambda ms: f"{ms}ms"),
]
_Bytes = Annotated[
    int,
    PlainValidator(parse_bytes, json_schema_input_type=str),
    PlainSerializer(lambda count: f"{count}B"),
]


class Budgets(Section):
    """The most that a case may take, whatever the base takes."""

    p50: _Duration | None = None
    """The time of a typical run, such as 20 ms."""
    p99: _Duration | None = None
    """The 99th percentile of a run's time."""
    size: _Bytes | None = None
    """The model's file with its external data, such as 25 MB."""
    peak_memory: _Bytes | None = None
    """The most memory in use at once, such as 500 MiB."""


class Settings(Section):
    """The keys that a model can inherit from `defaults`."""

    source: _Source | None = None
    """A path from the zoo, a URL, hf://OWNER/NAME@REVISION/FILE, recipe:NAME or a command."""
    reference: Name | None = None
    """Another model's name or source. Its outputs are the right ones, in place of this one's."""
    sha256: Annotated[Name, AfterValidator(_checksum)] | None = None
    """The checksum that the model file must have."""
    batch: Annotated[tuple[_Count, ...], NonEmpty, _one_or_more(PositiveInt)] = (1,)
    """The batch sizes. Each makes a case."""
    precision: Annotated[tuple[_Precision, ...], NonEmpty, _one_or_more(Precision)] = (
        Precision.FP32,
    )
    """The precisions. Each makes a case."""
    suites: Annotated[
        tuple[Annotated[Name, AfterValidator(_suite_name)], ...], _one_or_more(str)
    ] = ()
    """The suites that run this model."""
    dims: dict[Name, _Sizes] = Field(default_factory=dict)
    """Sizes of the model's free dimensions, by name. Each size in a list makes a case."""
    inputs: dict[str, InputSpec] = Field(default_factory=dict)
    """How to make inputs, by name."""
    outputs: dict[str, OutputSpec] = Field(default_factory=dict)
    """How to judge outputs, by name."""
    dataset: _Dataset | None = None
    """Real rows to check and time: an .npz or Parquet file or a folder, a URL, or a command."""
    metrics: dict[Name, Metric] = Field(default_factory=dict)
    """How good the model is at its task, by a name of your choice."""
    backend: _Backend = BY_WORD["engine"]
    """What runs the model. Each of a list makes cases of its own."""
    options: Annotated[dict[Name, JsonValue], BeforeValidator(spelling.guess_types)] = Field(
        default_factory=dict
    )
    """Options for the backend, such as the engine's fp32_nodes or ONNX Runtime's provider."""
    env: dict[Annotated[Name, AfterValidator(_variable_name)], Text] = Field(default_factory=dict)
    """Environment variables for the worker."""
    setup: _Setup = ()
    """Argument lists that each side runs first, in a clean copy of itself."""
    setup_timeout: PositiveFloat = 3600.0
    """Seconds allowed for one command of setup, or of the source."""
    python: _Path | None = None
    """The side's own interpreter. It needs only NumPy and the runtime."""
    threads: _Counts = 1
    """CPU threads for the backend. Each count in a list makes a case."""
    timeout: PositiveFloat = 600.0
    """Seconds allowed to load and time one instance, or for one call of a command."""
    threshold: Threshold = 0.03
    """The change in rate that counts as slower or faster, such as 3%."""
    thresholds: Thresholds = Thresholds()
    """How much each cost may grow before the gate fails."""
    budgets: Budgets = Budgets()
    """The most that a case may take in time, size and memory."""
    tolerance: Tolerance = Tolerance()
    """Accuracy limits."""
    accuracy: bool = True
    """With false, outputs are not checked."""
    gate: bool = True
    """With false, the model is shown but leaves the verdict alone."""


class Entry(Settings):
    """One model, and how to run and judge it."""

    name: Name
    """Any text. It starts the id of each of the model's cases."""
    _reference_entry: "Entry | None" = PrivateAttr(default=None)
    _spare_keys: frozenset[str] = PrivateAttr(default=frozenset())
    _id_suffix: str = PrivateAttr(default="")

    @property
    def id_suffix(self) -> str:
        return self._id_suffix

    def beside_another_backend(self) -> Self:
        """The entry, with its backend in its cases' ids."""
        entry = self.model_copy()
        entry._id_suffix = f"-{self.backend.label}"
        return entry

    @property
    def reference_entry(self) -> "Entry | None":
        """The model that `reference` names."""
        return self._reference_entry

    def sparing(self, keys: Iterable[str]) -> Self:
        """The entry, such that its model may lack what `keys` name, as `dims.length` does."""
        entry = self.model_copy()
        entry._spare_keys = frozenset(keys)
        return entry

    def insists_on(self, key: str) -> bool:
        return key not in self._spare_keys

    def judged_against(self, reference: "Entry") -> Self:
        entry = self.model_copy(update={"reference": reference.name})
        entry._reference_entry = reference
        return entry

    @model_validator(mode="after")
    def _has_something_to_run(self) -> Self:
        if self.source is None and self.backend.needs_source:
            raise ValueError("'source' is missing; add the model's path or URL")
        return self


class Zoo(Section):
    """The models that perfgate measures, and how to judge them."""

    version: Annotated[Literal[1], BeforeValidator(spelling.parse_number)] = 1
    """The version of this format."""
    default_suite: Name | None = None
    """The suite that runs without --suite. If there is none, every model runs."""
    setup: _Setup = ()
    """Argument lists that each side runs for every model, before the model's own."""
    python: _Path | None = None
    """The interpreter of every model that names none."""
    defaults: Settings = Settings()
    """Keys for every model that does not set them itself."""
    models: tuple[Entry, ...]
    """The models."""
