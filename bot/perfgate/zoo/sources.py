"""The places that a model can come from, and how `source:` spells each."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from ipaddress import ip_address
from pathlib import PurePosixPath
from typing import Annotated, Literal
from urllib.parse import quote, unquote, urlsplit

from pydantic import AfterValidator, PlainSerializer, PlainValidator, TypeAdapter

from perfgate.zoo.fields import Arguments, Name, Section, portable_path

# As in the hub's own addresses, a revision's slash is %2F, except in the refs that the hub makes.
_HUB_SOURCE = re.compile(
    r"hf://(?:models/)?(?P<repository>[\w.-]+/[\w.-]+)"
    r"(?:@(?P<revision>refs/pr/\d+|refs/convert/[\w.-]+|[^/]+))?/(?P<filename>.+)"
)
_HUB_DATASETS = "hf://datasets/"
_NOT_MODEL_REPOSITORIES = (_HUB_DATASETS, "hf://spaces/", "hf://buckets/")
_NAME: TypeAdapter[str] = TypeAdapter(Name)


@dataclass(frozen=True)
class FileSource:
    """A file, relative to the zoo's folder unless the path is absolute."""

    path: str

    def __str__(self) -> str:
        return self.path


@dataclass(frozen=True)
class UrlSource:
    """A file to download."""

    url: str

    def __str__(self) -> str:
        return self.url


@dataclass(frozen=True)
class HubSource:
    """A file in a repository on the Hugging Face hub."""

    repository: str
    revision: str
    filename: str
    kind: Literal["model", "dataset"] = "model"

    def __str__(self) -> str:
        start = _HUB_DATASETS if self.kind == "dataset" else "hf://"
        return f"{start}{self.repository}@{quote(self.revision, safe='')}/{self.filename}"


@dataclass(frozen=True)
class RecipeSource:
    """A model that perfgate builds itself, with seeded weights."""

    name: str

    def __str__(self) -> str:
        return f"recipe:{self.name}"


def _writing(placeholder: str) -> AfterValidator:
    def check(command: tuple[str, ...]) -> tuple[str, ...]:
        if not any(placeholder in argument for argument in command):
            raise ValueError(f'add "{placeholder}", the path that the command must write to')
        return command

    return AfterValidator(check)


class CommandSource(Section):
    """A program of your own that writes the model, on each side."""

    command: Annotated[Arguments, _writing("{model}")]
    """The arguments. {model} is the file to write; {batch}, {precision} and {python} work too."""


class CommandDataset(Section):
    """A program of your own that writes the dataset."""

    command: Annotated[Arguments, _writing("{dataset}")]
    """The arguments. {dataset} is the .npz or Parquet file, or the folder, to write."""


DatasetSource = FileSource | UrlSource | HubSource | CommandDataset
Source = FileSource | UrlSource | HubSource | RecipeSource | CommandSource


def parse_source(text: str) -> Source:
    """Read the value of `source:`. Raises ValueError with the fix."""
    if text.startswith("recipe:"):
        return RecipeSource(text.removeprefix("recipe:").strip())
    if text.startswith("hf:"):
        return _parse_hub_source(text)
    if "://" in text:
        if not is_safe_to_download(text):
            raise ValueError("write a path, an https:// URL, hf://OWNER/NAME/FILE or recipe:NAME")
        return UrlSource(text)
    return FileSource(portable_path(text))


def parse_dataset(text: str) -> DatasetSource:
    """Read the value of `dataset:`. Raises ValueError with the fix."""
    if text.startswith(_HUB_DATASETS):
        in_hub = _parse_hub_source(text.replace(_HUB_DATASETS, "hf://models/", 1))
        return replace(in_hub, kind="dataset")
    source = parse_source(text)
    if isinstance(source, RecipeSource | CommandSource):
        raise ValueError("a recipe builds a model; write a path, a URL or {command: [PROGRAM]}")
    return source


def is_safe_to_download(url: str) -> bool:
    """Tell whether nobody on the way can alter the download: https, or http to this machine."""
    parts = urlsplit(url)
    if not parts.hostname:
        return False
    return parts.scheme == "https" or (parts.scheme == "http" and _is_loopback(parts.hostname))


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _parse_hub_source(text: str) -> HubSource:
    if text.startswith(_NOT_MODEL_REPOSITORIES):
        raise ValueError("hf:// reaches only model repositories; use the file's https:// address")
    if match := _HUB_SOURCE.fullmatch(portable_path(text)):
        revision = unquote(match["revision"] or "main")
        # The hub's client makes paths in its cache of both.
        if _stays_inside(revision) and _stays_inside(match["filename"]):
            return HubSource(match["repository"], revision, match["filename"])
    raise ValueError("write a hub source as hf://OWNER/NAME@REVISION/FILE")


def _stays_inside(path: str) -> bool:
    return not {"..", "/", "//"} & set(PurePosixPath(path).parts)


def _field(parse: Callable[[str], object], command: type[Section]) -> PlainValidator:
    """Reads a mapping as that command, and text with `parse`."""

    def read(value: object) -> object:
        if isinstance(value, dict):
            return command.model_validate(value)
        return (
            value
            if isinstance(value, Source | DatasetSource)
            else parse(_NAME.validate_python(value))
        )

    return PlainValidator(read, json_schema_input_type=str | command)


_WRITTEN = PlainSerializer(
    lambda each: each.model_dump() if isinstance(each, Section) else str(each)
)
SourceField = Annotated[Source, _field(parse_source, CommandSource), _WRITTEN]
DatasetField = Annotated[DatasetSource, _field(parse_dataset, CommandDataset), _WRITTEN]
