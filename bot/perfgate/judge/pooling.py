"""Errors on many batches as one error on all their rows."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from perfgate.judge.limits import ERROR_GROWTH, is_violation, worst_errors
from perfgate.records import OutputError, Rules

_MEANS = ("kl", "cosine", "mismatch")


class Pool:
    """Means and shares are taken over all rows. Every other measure is the worst batch's."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._worst: dict[str, OutputError] = {}
        self._sums: dict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
        self._weights: Counter[str] = Counter()

    def add(self, errors: Iterable[OutputError], runs: int) -> None:
        for error in errors:
            old = self._worst.setdefault(error.name, error)
            if error.doubt:
                continue
            both = [error] if old.doubt else [old, error]
            if error.problem or old.problem or not (error.vectors or error.mismatch):
                (self._worst[error.name],) = worst_errors(both, self._rules)
            else:
                self._worst[error.name] = max(both, key=self._extreme)
            weight = error.vectors or runs
            self._weights[error.name] += weight
            for measure in _MEANS:
                self._sums[error.name][measure] += weight * (getattr(error, measure) or 0)

    def errors(self) -> tuple[OutputError, ...]:
        return tuple(
            each if each.problem else self._averaged(each) for each in self._worst.values()
        )

    def _extreme(self, error: OutputError) -> tuple[bool, float]:
        """By the measures that are not averaged."""
        is_wrong = not error.vectors and is_violation(replace(error, mismatch=None), self._rules)
        return is_wrong, (error.worst if error.vectors else error.l2) or 0

    def _averaged(self, error: OutputError) -> OutputError:
        sums, weight = self._sums[error.name], self._weights[error.name]
        kl, cosine, mismatch = (
            None if getattr(error, measure) is None else sums[measure] / weight
            for measure in _MEANS
        )
        vectors = weight if error.vectors else None
        return replace(error, kl=kl, cosine=cosine, mismatch=mismatch, vectors=vectors)


def beside_all_rows(
    errors: Iterable[OutputError], whole: Iterable[OutputError], rules: Rules
) -> tuple[OutputError, ...]:
    """A limit on a mean is one for all rows: a batch may miss it, if the rows have one as bad."""
    by_name = {error.name: error for error in whole}

    def is_typical(error: OutputError) -> bool:
        if (overall := by_name.get(error.name)) is None or error.problem:
            return False
        if error.vectors:
            return not is_violation(error, rules) or _is_within(error.worst, overall.worst)
        is_allowed = bool(rules.mismatch and overall.mismatch and error.mismatch)
        return is_allowed and _is_within(error.l2, overall.l2)

    return tuple(
        OutputError(name=error.name, compare=error.compare) if is_typical(error) else error
        for error in errors
    )


def _is_within(value: float | None, worst: float | None) -> bool:
    return (value or 0) <= ERROR_GROWTH * (worst or 0)
