"""`.github/perfgate.yml`: where the workflows run models, and which changes they leave out.

These settings are in a file because GitHub gives a fork's run no repository variables.
"""

import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, model_validator

from perfgate.errors import UsageError
from perfgate.zoo.document import LikelyMistake, Mistake, read_document
from perfgate.zoo.fields import Section, one_or_more
from perfgate.zoo.mistakes import refusal, validate
from perfgate.zoo.syntax import UnreadableError

SETTINGS_PATH = ".github/perfgate.yml"
SETTINGS_PATHS = (SETTINGS_PATH, ".github/perfgate.yaml")
MAX_JOBS = 256  # GitHub's limit on a matrix
HOSTED_GPU_ADVICE = (
    "GitHub's hosted GPU is a Tesla T4, and perfgate's engine needs an Ampere card or newer; "
    "use a runner of your own, or a backend that runs on a T4"
)


def _runner_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise ValueError("use only letters, digits, dots, dashes and underscores")
    return name


def _from_root(path: str) -> str:
    """As git spells it, since it is compared with git's paths."""
    return re.sub(r"^(\./|/)+", "", path.strip().replace("\\", "/"))


def _glob(text: str) -> str:
    return re.sub(r"/$", "/*", _from_root(text))


def _zoo_path(text: str) -> str:
    return PurePosixPath(_from_root(text)).as_posix()


def _runner_list(value: object) -> object:
    """A bare list of labels, as `runs-on` takes it, is one kind of runner."""
    is_labels = isinstance(value, list) and value and all(isinstance(each, str) for each in value)
    return [{"labels": value}] if is_labels else value


_OneOrMore = one_or_more(str)


class Runner(Section):
    """One kind of runner. docs/runners.md describes the keys."""

    labels: Annotated[tuple[str, ...], _OneOrMore, Field(min_length=1)]
    name: Annotated[str, AfterValidator(_runner_name)]
    target: Literal["cpu", "cuda"]
    zoo: Annotated[tuple[Annotated[str, AfterValidator(_zoo_path)], ...], _OneOrMore] = ()
    shards: Annotated[int, Field(ge=1, le=MAX_JOBS)] = 1
    suite: str | None = None
    sweep_suite: str | None = None
    baseline: Literal["paired", "stored"] | None = None
    budget: PositiveFloat | None = None
    extras: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _guess_from_labels(cls, entry: object) -> object:
        if not isinstance(entry, dict):
            return entry
        has_gpu = re.search("gpu|cuda", str(entry.get("labels")), re.IGNORECASE)
        target = entry.get("target", "cuda" if has_gpu else "cpu")
        return {"name": target, "target": target} | entry

    @property
    def may_be_hosted_gpu(self) -> bool:
        return self.target == "cuda" and "self-hosted" not in map(str.lower, self.labels)


class WorkflowSettings(Section):
    runners: Annotated[tuple[Runner, ...], BeforeValidator(_runner_list), Field(min_length=1)] = (
        Runner(labels=("ubuntu-latest",), name="cpu", target="cpu"),
    )
    ignore_paths: Annotated[tuple[Annotated[str, AfterValidator(_glob)], ...], _OneOrMore] = (
        "*.md",
        "docs/*",
        "LICENSE*",
    )
    strict: bool = False

    @model_validator(mode="after")
    def _fit_one_matrix(self) -> Self:
        if len({runner.name.lower() for runner in self.runners}) < len(self.runners):
            raise ValueError("two runners have the same name; give each its own `name`")
        jobs = sum(runner.shards * max(len(runner.zoo), 1) for runner in self.runners)
        if jobs > MAX_JOBS:
            raise ValueError(f"the runners make {jobs} jobs, and GitHub allows {MAX_JOBS}")
        return self


def find_settings(read: Callable[[str], bytes | None]) -> WorkflowSettings | None:
    """`read` gives a file by its path from the repository's root, or None if there is none."""
    found = {path: data for path in SETTINGS_PATHS if (data := read(path)) is not None}
    if len(found) > 1:
        raise UsageError(f"there are both {' and '.join(found)}; keep one")
    for path, data in found.items():
        return _read(data, path, lambda document: document or {})
    return None


def parse_runners(text: str) -> tuple[Runner, ...]:
    """The value of the key `runners`, in YAML or JSON."""
    return _read(text.encode(), "the list of runners", lambda listed: {"runners": listed}).runners


def _read(data: bytes, origin: str, as_keys: Callable[[object], object]) -> WorkflowSettings:
    try:
        document, mistakes = read_document(data)
    except UnreadableError as error:
        raise refusal(origin, [Mistake(error.line, str(error))]) from None
    mistakes = [each for each in mistakes if not isinstance(each, LikelyMistake)]
    settings = validate(WorkflowSettings, as_keys(document), 1, mistakes)
    if settings is None or mistakes:
        raise refusal(origin, mistakes)
    return settings
