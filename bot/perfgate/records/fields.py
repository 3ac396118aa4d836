"""The decorator and the number types that every record is made of.

Records check themselves when they are built, so NaN, infinity and impossible timings never reach
the judge, whether they come from a worker or from somebody else's file.
"""

from typing import Annotated, TypeVar, dataclass_transform

from pydantic import ConfigDict, Field, ValidationError
from pydantic.dataclasses import dataclass

T = TypeVar("T")

# Wider than any real timing, and narrow enough that no ratio of two of them overflows.
MIN_LATENCY_MS = 1e-9
MAX_LATENCY_MS = 1e12

LatencyMs = Annotated[float, Field(ge=MIN_LATENCY_MS, le=MAX_LATENCY_MS)]
# Above what the largest batch in the shortest time would give.
Rate = Annotated[float, Field(ge=0, le=1e22)]
Amount = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Ordinal = Annotated[int, Field(ge=1, lt=2**31)]
CommitHash = Annotated[str, Field(pattern=r"^[0-9a-f]{7,64}$")]
# For a field that only the process which measures has use for.
NOT_STORED = Field(exclude=True)

# Unknown keys are skipped, so a release can add an optional field without a new format version.
_CONFIG = ConfigDict(allow_inf_nan=False, extra="ignore", defer_build=True)


@dataclass_transform(frozen_default=True, kw_only_default=True)
def record(cls: type[T]) -> type[T]:
    """Make `cls` a frozen, keyword-only dataclass that validates its fields."""
    dataclass(cls, frozen=True, kw_only=True, config=_CONFIG)
    return cls


def first_mistake(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(str(part) for part in first['loc']) or 'top level'}: {first['msg']}"
