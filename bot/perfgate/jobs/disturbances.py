"""What disturbed a runner while it was calibrated."""

from collections.abc import Iterator

from perfgate.records import Environment
from perfgate.system.cpu_load import Load
from perfgate.text import format_names

# An idle machine's own daemons stay well below these numbers of cores.
_BUSY_CORES = 0.25
_NAMED_CORES = 0.05
_WITHHELD_CORES = 0.02
# Boost clocks move in steps of 15 MHz, about 1%, with no load worth naming.
_CLOCK_SPREAD = 0.02


def find_disturbances(machine: Environment, load: Load | None) -> list[str]:
    """A sentence for each."""
    return [*_card_disturbances(machine), *(_cpu_disturbances(load) if load else ())]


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
