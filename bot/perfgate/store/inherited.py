"""Faults that only a comparison with the base shows, followed through the later commits.

The next commit's base has the fault too, so its own check passes, although nothing was mended.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from perfgate.judge.limits import LEAP, describe_error, is_violation, may_be_a_leap, violations
from perfgate.records import OutputError, Rules
from perfgate.store.outline import CaseOutline, SideOutline

_Output = tuple[str, str]  # a set of inputs, and an output's name
Finding = tuple[int, str, str]  # a slot, a set of inputs, and the reason


@dataclass
class Leaps:
    """An error that leapt inside its limit stands until it is back near the one that it leapt from.

    `large` has the errors that could be a leap by their slot's rules, and `leaps` those that were.
    """

    large: dict[int, dict[_Output, float]] = field(default_factory=lambda: defaultdict(dict))
    leaps: dict[int, dict[_Output, tuple[float, str]]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    checked: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))

    def add(self, slot: int, inputs: str, errors: Sequence[OutputError], rules: Rules) -> None:
        for error in errors:
            if error.l2 is None:
                continue
            self.checked[inputs].add(slot)
            if may_be_a_leap(error, rules):
                self.large[slot][inputs, error.name] = error.l2
                if error.control is not None and _is_a_leap(error, rules):
                    reason = describe_error(error, rules)
                    self.leaps[slot][inputs, error.name] = error.control, reason

    def follow(self, line: Sequence[int]) -> Iterator[Finding]:
        """`line` has the branch's slots in the order of ancestry."""
        standing: dict[_Output, tuple[float, str]] = {}
        for slot in line if self.leaps else ():
            for (inputs, name), (control, reason) in list(standing.items()):
                if self.large[slot].get((inputs, name), 0) > LEAP * control:
                    yield slot, inputs, reason
                elif slot in self.checked[inputs]:
                    del standing[inputs, name]
            standing = self.leaps[slot] | standing


@dataclass
class Damage:
    """A model file that came with ruined outputs is wrong for as long as it is in use.

    `files` has each slot's digest and first set of inputs, and `reasons` is by slot.
    """

    files: dict[int, tuple[str, str]] = field(default_factory=dict)
    reasons: dict[int, str] = field(default_factory=dict)

    def add(self, slot: int, case: CaseOutline, head: SideOutline, rules: Rules) -> None:
        digest, checks = head.get("model_sha256"), head.get("accuracy")
        if not (digest and checks):
            return
        self.files[slot] = digest, checks[0]["inputs"]
        if damage := case.get("damage"):
            # An output that is gone may be meant, and no later file would bring it back.
            kept = {error.name for check in checks for error in check.get("errors", ())}
            for found in violations((each for each in damage if each.name in kept), rules)[:1]:
                self.reasons[slot] = f"the model changed, and its {found}"

    def follow(self, line: Sequence[int]) -> Iterator[Finding]:
        ruined: dict[str, str] = {}
        for slot in filter(self.files.__contains__, line if self.reasons else ()):
            digest, inputs = self.files[slot]
            if reason := ruined.get(digest) or self.reasons.get(slot):
                ruined[digest] = reason
                yield slot, inputs, reason


def _is_a_leap(error: OutputError, rules: Rules) -> bool:
    return is_violation(error, rules) and not is_violation(replace(error, control=None), rules)
