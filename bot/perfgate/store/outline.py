"""The part of a stored run that a history shows, read several times faster than the whole run.

Years of runs are half a million cases, so they stay dictionaries until readings.py tabulates them.
"""

from functools import cache
from typing import Annotated, Literal, NotRequired

from pydantic import AwareDatetime, ConfigDict, Field, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from perfgate.errors import UsageError
from perfgate.records import (
    Environment,
    HalfFloat,
    MetricValue,
    OutputError,
    Quantisation,
    Revision,
    Rules,
    Run,
    RunKind,
    Soak,
    from_json,
)
from perfgate.records.fields import LatencyMs, Ordinal


class _Observation(TypedDict):
    latencies_ms: Annotated[list[LatencyMs], Field(min_length=1)]


class _Pair(TypedDict):
    head: _Observation


class _AccuracyCheck(TypedDict, total=False):
    inputs: Annotated[str, Field(default="seed 0")]
    errors: list[OutputError]
    quantisation: Quantisation | None
    half_float: HalfFloat | None


class _Failure(TypedDict):
    cause: str


class SideOutline(TypedDict):
    rules: Rules
    model_sha256: NotRequired[str | None]
    failure: NotRequired[_Failure | None]
    accuracy: NotRequired[list[_AccuracyCheck]]
    observations: NotRequired[list[_Observation]]
    soaks: NotRequired[list[Soak]]
    metrics: NotRequired[list[MetricValue]]


class CaseOutline(TypedDict):
    id: str
    batch: Ordinal
    precision: str
    head: NotRequired[SideOutline | None]
    pairs: NotRequired[list[_Pair]]
    damage: NotRequired[list[OutputError]]


@with_config(ConfigDict(allow_inf_nan=False))
class RunOutline(TypedDict):
    version: Literal[1]
    id: str
    kind: Annotated[RunKind, Field(default=RunKind.CHECK)]
    started_at: AwareDatetime
    head: Revision
    runner: str
    target: str
    environment: Environment
    zoo: Annotated[str, Field(default="models.yaml")]
    suite: Annotated[str | None, Field(default=None)]
    patterns: Annotated[tuple[str, ...], Field(default=())]
    total_cases: int
    cases: NotRequired[list[CaseOutline]]


def read_outline(data: bytes, origin: str) -> RunOutline:
    try:
        return _adapter().validate_json(data)
    except ValidationError as error:
        from_json(Run, data, origin)  # says what is wrong, or that a later release wrote it
        raise UsageError(f"{origin} is a damaged run") from error


@cache
def _adapter() -> TypeAdapter[RunOutline]:
    return TypeAdapter(RunOutline)
