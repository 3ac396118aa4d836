"""The baselines that hold for a checkout, each beside the latest stored rate of its case."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from perfgate.jobs.lineages import checkout_lineage
from perfgate.judge.lineage import Lineage
from perfgate.store import Store, StoredCase, latest_cases, lost_pins, pinned_cases
from perfgate.store.baselines import Key


@dataclass(frozen=True)
class Baselines:
    """`held` come nearest first. `later` has, by key, the newest run of a case since its baseline.

    Unless the `lineage` is whole, they are the newest of any branch.
    """

    lineage: Lineage
    held: list[StoredCase]
    later: dict[Key, StoredCase]
    lost: list[StoredCase]


def find_baselines(store: Store, folder: Path, environ: Mapping[str, str]) -> Baselines:
    lineage = checkout_lineage(folder, environ)
    past = lineage if lineage.is_whole else None
    held = {pin.key: pin for pin in pinned_cases(store, past=past)}
    later = {
        each.key: each
        for runner in dict.fromkeys((pin.run.runner, pin.run.target) for pin in held.values())
        for each in latest_cases(store, runner, past)
        if each.key in held and each.follows(held[each.key], past)
    }
    return Baselines(lineage, list(held.values()), later, lost_pins(store, None, lineage))
