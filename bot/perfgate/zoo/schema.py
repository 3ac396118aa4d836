"""The keys of `models.yaml` as types. Their docstrings are the help that editors show."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    model_validator,
)

from perfgate.records.rules import DEFAULT_SUITE_THRESHOLD
from perfgate.zoo import spelling
from perfgate.zoo.backends import BY_WORD, BackendField
from perfgate.zoo.fields import (
    Arguments,
    Count,
    Name,
    NonEmpty,
    PortablePath,
    Section,
    Size,
    Text,
    Threshold,
    one_or_list,
    one_or_more,
)
from perfgate.zoo.metrics import Metric
from perfgate.zoo.precision import Precision
from perfgate.zoo.sections import Budgets, InputSpec, OutputSpec, Thresholds, Tolerance
from perfgate.zoo.sources import DatasetField, SourceField

# A top-level key that starts with one of these only holds anchors, as in Compose and GitLab CI.
ANCHOR_KEYS = ("x-", ".")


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


def _argument_lists(value: object) -> object:
    if not isinstance(value, list | tuple) or any(isinstance(each, str) for each in value):
        raise ValueError("write a list of argument lists: [[cmake, -B, build], [make, -C, build]]")
    return value


_Setup = Annotated[tuple[Arguments, ...], BeforeValidator(_argument_lists)]
_Precision = Annotated[Precision, BeforeValidator(spelling.as_precision)]


class Settings(Section):
    """The keys that a model can inherit from `defaults`."""

    source: SourceField | None = None
    """A path from the zoo, a URL, hf://OWNER/NAME@REVISION/FILE, recipe:NAME or a command."""
    reference: Name | None = None
    """Another model's name or source. Its outputs are the right ones, in place of this one's."""
    sha256: Annotated[Name, AfterValidator(_checksum)] | None = None
    """The checksum that the model file must have."""
    batch: Annotated[tuple[Count, ...], NonEmpty, one_or_more(PositiveInt)] = (1,)
    """The batch sizes. Each makes a case."""
    precision: Annotated[tuple[_Precision, ...], NonEmpty, one_or_more(Precision)] = (
        Precision.FP32,
    )
    """The precisions. Each makes a case."""
    suites: Annotated[
        tuple[Annotated[Name, AfterValidator(_suite_name)], ...], one_or_more(str)
    ] = ()
    """The suites that run this model."""
    dims: dict[Name, Annotated[int | tuple[int, ...], one_or_list(Size)]] = Field(
        default_factory=dict
    )
    """Sizes of the model's free dimensions, by name. Each size in a list makes a case."""
    inputs: dict[str, InputSpec] = Field(default_factory=dict)
    """How to make inputs, by name."""
    outputs: dict[str, OutputSpec] = Field(default_factory=dict)
    """How to judge outputs, by name."""
    dataset: DatasetField | None = None
    """Real rows to check and time: an .npz or Parquet file or a folder, a URL, or a command."""
    metrics: dict[Name, Metric] = Field(default_factory=dict)
    """How good the model is at its task, by a name of your choice."""
    backend: BackendField = BY_WORD["engine"]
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
    python: PortablePath | None = None
    """The side's own interpreter. It needs only NumPy and the runtime."""
    threads: Annotated[int | tuple[int, ...], one_or_list(Count)] = 1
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
    _suite_threshold: float = PrivateAttr(default=DEFAULT_SUITE_THRESHOLD)

    @property
    def suite_threshold(self) -> float:
        return self._suite_threshold

    def in_zoo(self, zoo: "Zoo") -> Self:
        """The entry, with what its zoo's top level says of all models."""
        build = {"setup": zoo.setup + self.setup, "python": self.python or zoo.python}
        entry = self.model_copy(update=build)
        entry._suite_threshold = zoo.suite_threshold
        return entry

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
    suite_threshold: Threshold = DEFAULT_SUITE_THRESHOLD
    """The drop in the mean rate of all cases that fails the gate, such as 1%."""
    setup: _Setup = ()
    """Argument lists that each side runs for every model, before the model's own."""
    python: PortablePath | None = None
    """The interpreter of every model that names none."""
    defaults: Settings = Settings()
    """Keys for every model that does not set them itself."""
    models: tuple[Entry, ...]
    """The models."""
