"""The table and the findings that `perfgate calibrate` prints."""

from collections.abc import Iterator, Mapping

from perfgate.judge import governing_rules, head_rate
from perfgate.judge.calibration import POWER, Calibration
from perfgate.records import CaseRun, Environment, Run
from perfgate.render import figures
from perfgate.system.cpu_load import Load
from perfgate.text import format_names, format_table

_HEADING = (
    *("Case", "Rate", "Pairs", "Noise", "False alarms"),
    *("Threshold", "Smallest drop", "Pairs a check"),
)
# An idle machine's own daemons stay well below these numbers of cores.
_BUSY_CORES = 0.25
_NAMED_CORES = 0.05
_WITHHELD_CORES = 0.02
# Boost clocks move in steps of 15 MHz, about 1%, with no load worth naming.
_CLOCK_SPREAD = 0.02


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
    seen = [*_card_disturbances(run.environment), *(_cpu_disturbances(load) if load else ())]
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


def _card_disturbances(machine: Environment) -> Iterator[str]:
    if machine.throttling:
        yield f"The GPU was throttling: {', '.join(machine.throttling)}."
    if machine.clocks_mhz:
        low, high = machine.clocks_mhz
        if low < (1 - _CLOCK_SPREAD) * high:
            yield f"The GPU's clock moved between {low} and {high} MHz."
    if machine.other_processes:
        yield f"Another process used the GPU: {format_names(machine.other_processes)}."


def _cpu_disturbances(load: Load) -> Iterator[str]:
    if load.others >= _BUSY_CORES:
        busiest = sorted(load.processes.items(), key=lambda item: -item[1])
        names = [f"{name} {cores:.0%}" for name, cores in busiest if cores >= _NAMED_CORES]
        among = f", among them {format_names(names)}" if names else ""
        yield f"CPU load: other processes kept {load.others:.1f} cores busy{among}."
    if load.stolen >= _WITHHELD_CORES:
        yield f"CPU steal: the host gave {load.stolen:.0%} of a core to other virtual machines."
    if load.throttled >= _WITHHELD_CORES:
        yield f"CPU throttling: the container's quota withheld {load.throttled:.0%} of a core."
