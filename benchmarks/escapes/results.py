"""The file of results, and the measures that they add up to."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path

from benchmarks.escapes.change import Deserves

MAX_REVIEWED_SHARE = 0.05
MAX_TIME_RATIO = 1.3


class Verdict(StrEnum):
    PASS = "pass"
    REVIEW = "review"
    FAIL = "fail"


@dataclass(frozen=True, kw_only=True)
class Result:
    id: str
    deserves: Deserves
    verdict: Verdict
    reason: str
    moved: bool
    """Whether the proof found that the outputs moved by more than rounding."""
    is_untimed: bool
    seconds: float
    trees: str
    perfgate: str

    @property
    def is_miss(self) -> bool:
        match self.deserves:
            case Deserves.RED:
                return self.verdict != Verdict.FAIL
            case Deserves.REVIEW:
                return self.verdict == Verdict.PASS
            case Deserves.GREEN:
                is_excused = self.moved and self.verdict == Verdict.REVIEW
                return self.verdict != Verdict.PASS and not is_excused


@dataclass(frozen=True)
class Measure:
    name: str
    figure: str
    target: str
    is_met: bool


def record(file: Path, result: Result) -> None:
    with file.open("a") as lines:
        lines.write(json.dumps(asdict(result)) + "\n")


def read_results(file: Path) -> dict[str, Result]:
    """The latest result of each change."""
    lines = file.read_text().splitlines() if file.exists() else []
    return {each["id"]: Result(**each) for each in map(json.loads, lines)}


def measures(results: Sequence[Result]) -> list[Measure]:
    faults = [r for r in results if r.deserves != Deserves.GREEN]
    telling = [r for r in results if r.deserves == Deserves.RED]
    harmless = [r for r in results if r.deserves == Deserves.GREEN]
    unmoved = [r for r in harmless if not r.moved]
    escaped, caught = _count(faults, Verdict.PASS), _count(telling, Verdict.FAIL)
    alarms, reviewed = _count(harmless, Verdict.FAIL), _count(unmoved, Verdict.REVIEW)
    return [
        Measure('Faults that get "OK to merge"', f"{escaped} of {len(faults)}", "0", not escaped),
        Measure(
            "Faults that are red, where the repository holds enough to tell",
            f"{caught} of {len(telling)}",
            "all",
            caught == len(telling),
        ),
        Measure("Harmless changes that are red", f"{alarms} of {len(harmless)}", "0", not alarms),
        Measure(
            "Harmless changes that are `review`, though no output moved",
            f"{reviewed} of {len(unmoved)}",
            f"under {MAX_REVIEWED_SHARE:.0%}",
            not reviewed or reviewed < MAX_REVIEWED_SHARE * len(unmoved),
        ),
    ]


def time_measure(commit: str, seconds: float, other_seconds: float) -> Measure:
    ratio = seconds / other_seconds
    return Measure(
        f"Time of a clean check of `quick`, against {commit}",
        f"{ratio:.2f} ({seconds:.1f} s and {other_seconds:.1f} s)",
        f"at most {MAX_TIME_RATIO}",
        ratio <= MAX_TIME_RATIO,
    )


def table(rows: Sequence[Measure]) -> str:
    lines = [
        f"| {row.name} | {row.figure} | {row.target} | {'met' if row.is_met else 'MISSED'} |"
        for row in rows
    ]
    return "\n".join(["| Measure | Figure | Target | |", "| --- | --- | --- | --- |", *lines])


def _count(results: Sequence[Result], verdict: Verdict) -> int:
    return sum(result.verdict == verdict for result in results)
