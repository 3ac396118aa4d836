"""What the stored runs say of one case, gathered into its series. This module imports pandas."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from perfgate.judge import violations
from perfgate.judge.lineage import Lineage
from perfgate.judge.metrics import missed_limit
from perfgate.judge.rules import widened
from perfgate.judge.sequential import CONFIDENCE
from perfgate.judge.series import Checks, Series, Timeline
from perfgate.judge.soaks import describe_excess, soak_changes
from perfgate.judge.stalls import time_ratio
from perfgate.records import AccuracyCheck, MetricRule, MetricValue, Rules, RunKind
from perfgate.store.inherited import Damage, Leaps
from perfgate.store.outline import CaseOutline, RunOutline, SideOutline


@dataclass
class Readings:
    """By slot: a point's number in the order of measuring. `rates` has one per instance."""

    zoo: str
    case_id: str
    precision: str
    rules: Rules
    last_run_at: datetime
    furthest_rank: int = -1
    rate_slots: list[int] = field(default_factory=list)
    rates: list[float] = field(default_factory=list)
    errors: dict[int, float] = field(default_factory=dict)
    crashes: dict[int, str] = field(default_factory=dict)
    wrong: dict[int, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    right: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    cleared: list[int] = field(default_factory=list)
    usual: set[str] = field(default_factory=set)
    pins: set[int] = field(default_factory=set)
    soaks: dict[int, str | None] = field(default_factory=dict)
    metrics: dict[int, list[tuple[MetricRule, MetricValue]]] = field(default_factory=dict)
    leaps: Leaps = field(default_factory=Leaps)
    damage: Damage = field(default_factory=Damage)

    def add(
        self, slot: int, rank: int, run: RunOutline, case: CaseOutline, head: SideOutline
    ) -> None:
        """Runs come oldest first. `rank` is the commit's place in the branch, and -1 outside it."""
        checks = head.get("accuracy", ())
        kinds = {(check.get("quantisation"), check.get("half_float")) for check in checks}
        rounding = [AccuracyCheck(quantisation=q, half_float=h) for q, h in kinds if q or h]
        rules = widened(head["rules"], rounding) if rounding else head["rules"]
        if rank >= self.furthest_rank:
            self.rules, self.last_run_at, self.furthest_rank = rules, run["started_at"], rank
        self._add_checks(slot, run["kind"], head, rules)
        self.damage.add(slot, case, head, rules)
        values = {each.name: each for each in head.get("metrics", ()) if each.value is not None}
        if known := [(rule, values[rule.name]) for rule in rules.metrics if rule.name in values]:
            self.metrics[slot] = known
        if failure := head.get("failure"):
            self.crashes[slot] = failure["cause"]
            return
        if soaks := head.get("soaks"):
            changes = soak_changes(soaks, rules)
            if (excess := describe_excess(changes)) or not changes:  # else it is undecided
                self.soaks[slot] = excess
        seen = [*head.get("observations", ()), *(pair["head"] for pair in case.get("pairs", ()))]
        self.rates += [1000 * case["batch"] / time_ratio(each["latencies_ms"]) for each in seen]
        self.rate_slots += [slot] * len(seen)

    def series(
        self, name: str, timeline: Timeline, place_of: Sequence[int], lineage: Lineage
    ) -> Series:
        """`place_of` gives each slot's place on the timeline."""
        measured = {*self.rate_slots, *self.errors, *self.crashes, *self.wrong, *self.metrics}
        slots = sorted(measured, key=place_of.__getitem__)
        position = {slot: index for index, slot in enumerate(slots)}
        line = [slot for slot in slots if not timeline.points[place_of[slot]].aside]
        for slot, inputs, reason in (*self.damage.follow(line), *self.leaps.follow(line)):
            self.wrong[slot].setdefault(inputs, reason)
        self._judge_metrics(line)
        logs = pd.Series(np.log(self.rates), index=self.rate_slots, dtype=float).groupby(level=0)
        table = logs.agg(["median", "sem", "count"]).reindex(slots)
        counts, inverse = np.unique(table["count"].to_numpy(float), return_inverse=True)
        pins = {position[s]: timeline.points[place_of[s]] for s in self.pins if s in position}
        held = [(lineage.nearness.get(p.commit, -1), at) for at, p in pins.items() if not p.aside]
        return Series(
            timeline=timeline,
            name=name,
            zoo=self.zoo,
            case_id=self.case_id,
            precision=self.precision,
            rules=self.rules,
            places=np.array([place_of[slot] for slot in slots], dtype=np.int64),
            rates=np.exp(table["median"].to_numpy()),
            margins=stdtrit(counts - 1, (1 + CONFIDENCE) / 2)[inverse] * table["sem"].to_numpy(),
            errors=np.array([self.errors.get(slot, math.nan) for slot in slots]),
            metrics=self._metric_values(position),
            checks=self._checks(position),
            crashes={position[slot]: cause for slot, cause in self.crashes.items()},
            soaks={position[s]: excess for s, excess in self.soaks.items() if s in position},
            pins=tuple(sorted(pins)),
            baseline=max(held)[1] if held else None,
            last_run_at=self.last_run_at,
            is_retired=False,
        )

    def _judge_metrics(self, line: Sequence[int]) -> None:
        """As a sweep does: against the newest baseline that was measured in the same way."""
        pinned: dict[tuple[str, str], float] = {}
        for slot in line:
            for rule, found in self.metrics.get(slot, ()):
                key, label = (rule.name, found.basis), f"metric {rule.name}"
                assert found.value is not None
                if slot in self.pins:
                    pinned[key] = found.value
                self.usual.add(label)
                if missed := missed_limit(rule, pinned.get(key), found.value):
                    self.wrong[slot][label] = f"{rule.name} {missed}"
                else:
                    self.right[label].append(slot)

    def _metric_values(self, position: Mapping[int, int]) -> dict[str, NDArray[np.float64]]:
        """Of the metrics that the case has now."""
        columns = {rule.name: np.full(len(position), np.nan) for rule in self.rules.metrics}
        for slot, known in self.metrics.items():
            for _, found in known:
                if found.name in columns:
                    columns[found.name][position[slot]] = found.value
        return columns

    def _add_checks(self, slot: int, kind: RunKind, head: SideOutline, rules: Rules) -> None:
        checks, passed, has_values = head.get("accuracy", ()), 0, False
        for index, check in enumerate(checks):
            errors, inputs = check.get("errors", ()), check["inputs"]
            for error in errors:
                if error.l2 is not None:
                    self.errors[slot] = max(error.l2, self.errors.get(slot, 0))
            if index == 0 or kind is RunKind.CHECK:
                self.usual.add(inputs)
            self.leaps.add(slot, inputs, errors, rules)
            if wrong := violations(errors, rules):
                self.wrong[slot][inputs] = wrong[0]
            elif errors:
                passed += 1
                if not all(error.doubt for error in errors):
                    self.right[inputs].append(slot)
                    has_values = True
        is_whole = kind is not RunKind.CHECK and has_values and passed == len(checks)
        # Refreshes that never checked accuracy are stored as if the zoo had turned it off.
        is_off = kind is not RunKind.BASELINE and not rules.accuracy
        if is_off or (is_whole and not head.get("failure")):
            self.cleared.append(slot)

    def _checks(self, position: Mapping[int, int]) -> Checks:
        def positions(slots: Sequence[int]) -> set[int]:
            return {position[slot] for slot in slots if slot in position}

        return Checks(
            wrong={position[slot]: found for slot, found in self.wrong.items()},
            right={inputs: positions(slots) for inputs, slots in self.right.items()},
            cleared=positions(self.cleared),
            usual=self.usual,
        )
