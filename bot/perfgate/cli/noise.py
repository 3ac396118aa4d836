"""The table and the findings that `perfgate calibrate` prints."""

from collections.abc import Mapping

from perfgate.jobs.calibrate import find_disturbances
from perfgate.judge import governing_rules, head_rate
from perfgate.judge.calibration import POWER, Calibration
from perfgate.records import CaseRun, Run
from perfgate.render import figures
from perfgate.system.cpu_load import Load
from perfgate.text import format_table

_HEADING = (
    *("Case", "Rate", "Pairs", "Noise", "False alarms"),
    *("Threshold", "Smallest drop", "Pairs a check"),
)


def format_noise(run: Run, found: Mapping[str, Calibration | None], load: Load | None) -> str:
    """`found` has None for each case that could not be calibrated."""
    blocks = [f"Runner {run.runner} ({run.target}), the same code on both sides"]
    measured = {case_id: each for case_id, each in found.items() if each}
    if measured:
        rows = [_cells(case, measured[case.id]) for case in run.cases if case.id in measured]
        alarms = sum(each.false_alarms for each in measured.values())
        checks = figures.counted(sum(each.checks for each in measured.values()), "check")
        blocks += [
            format_table([_HEADING, *rows], "<>>>>>>>"),
            f"False alarms: {alarms} of {checks}.\n"
            f"Noise is one pair's deviation. The smallest drop is one that {POWER:.0%} of checks "
            "detect; it is never below the threshold.",
        ]
    missing = [f"{case.id}: {_obstacle(case)}" for case in run.cases if case.id not in measured]
    seen = find_disturbances(run.environment, load)
    quiet = "none seen." if load else "none seen, but this system does not show its CPU load."
    disturbances = "".join(f"\n  {line}" for line in seen) or f" {quiet}"
    return "\n\n".join(filter(None, [*blocks, "\n".join(missing), f"Disturbances:{disturbances}"]))


def _cells(case: CaseRun, found: Calibration) -> tuple[str, ...]:
    return (
        case.id,
        figures.rate(head_rate(case)),
        str(len(case.pairs)),
        f"{found.noise:.2%}",
        f"{found.false_alarms} of {found.checks}",
        f"{governing_rules(case).threshold:.1%}",
        "none" if found.smallest_drop is None else f"{found.smallest_drop:.1%}",
        f"{found.pairs_needed:.1f}",
    )


def _obstacle(case: CaseRun) -> str:
    causes = (side.failure.cause for side in (case.head, case.base) if side and side.failure)
    return next(causes, f"time ran out after {figures.counted(len(case.pairs), 'pair')}")
