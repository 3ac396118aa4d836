"""Whether one output's error is past its limits, and how to say so."""

from collections.abc import Iterable

from perfgate.grouping import grouped
from perfgate.judge.rules import L2_LIMITS, WORST_OVER_L2
from perfgate.records import Comparison, OutputError, Rules
from perfgate.zoo import Precision

# Another kernel's rounding moves an error by up to this factor.
ERROR_GROWTH = 1.25
# Inside the limit, an error fails if it is this many times the base's, and this share of the limit.
LEAP = 4
LEAP_SHARE_OF_LIMIT = 1 / 8
# A part that is lost has an error of 1, which no default may excuse.
_HALF_LOST = 0.5
# Top classes swap at near ties, so among fewer vectors than this their agreement says nothing.
_LEAST_VECTORS = 16

_MEASURES = {
    "kl": "KL divergence {}",
    "l2": "L2 error {}",
    "worst": "worst-element error {}",
    "mismatch": "mismatch share {}",
    "detail": "error {} in values that are small beside its offset or its other values",
    "response": "error {} in how it follows the inputs",
}


def violations(errors: Iterable[OutputError], rules: Rules) -> list[str]:
    """One phrase for each output that is outside the limits."""
    return [describe_error(error, rules) for error in errors if is_violation(error, rules)]


def is_violation(error: OutputError, rules: Rules) -> bool:
    if rules.comparison(error.name) is Comparison.IGNORE:
        return False
    return error.problem is not None or bool(_exceeded(error, rules))


def may_be_a_leap(error: OutputError, rules: Rules) -> bool:
    """Whether an error is large enough to fail, if the base's is much smaller."""
    return error.compare is not Comparison.TOPK and (error.l2 or 0) > _least_leap(rules)


def is_no_worse(
    error: OutputError, before: Iterable[OutputError], rules: Rules, growth: float = ERROR_GROWTH
) -> bool:
    """Whether the same output was already wrong in the same way, and by about as much."""
    return any(
        old.name == error.name
        and is_violation(old, rules)
        and error.problem in (None, old.problem)
        and all(
            distance(error, measure) <= growth * distance(old, measure)
            for measure in _exceeded(error, rules)
            # These are not measured for an output that is wrong as a whole.
            if measure not in ("detail", "response") or getattr(old, measure) is not None
        )
        for old in before
    )


def worst_errors(errors: Iterable[OutputError], rules: Rules) -> tuple[OutputError, ...]:
    """The gravest error of each output."""

    def severity(error: OutputError) -> tuple[bool, bool, float, float]:
        broken = error.problem is not None
        return broken, is_violation(error, rules), size_of(error), error.mismatch or 0

    by_name = grouped(errors, lambda error: error.name)
    return tuple(max(own, key=severity) for own in by_name.values())


def distance(error: OutputError, measure: str) -> float:
    """One measure, such that 0 is exact and more is worse."""
    value: float | None = getattr(error, measure)
    return 0.0 if value is None else 1 - value if measure == "cosine" else value


def size_of(error: OutputError) -> float:
    """The main measure of whichever comparison was made."""
    return max(distance(error, measure) for measure in ("l2", "kl", "cosine"))


def describe_error(error: OutputError, rules: Rules) -> str:
    if error.problem:
        return f"output {error.name} {error.problem}"
    measure = _exceeded(error, rules)[0]
    value, limit = getattr(error, measure), limits_on(error, rules)[measure]
    if measure == "cosine":
        return f"output {error.name} has mean cosine {value:.4f} (limit {rules.cosine:g})"
    if measure == "mismatch" and error.compare.is_averaged:
        what = "another top class" if error.kl is not None else "a cosine under 0.5"
        return f"output {error.name} has {what} in {value:.2%} of its rows (limit {limit:.2%})"
    found = f"output {error.name} has {_MEASURES[measure].format(f'{value:.3g}')}"
    if measure == "l2" and value <= rules.l2:
        return f"{found}, where the base's code has {error.control:.3g}"
    return f"{found} (limit {limit:.3g})"


def describe_growth(error: OutputError, before: Iterable[OutputError], rules: Rules) -> str:
    """The base's figure, to follow `describe_error`, where the base was past the limit too."""
    for old in before:
        if old.name == error.name and not error.problem and is_violation(old, rules):
            value = getattr(old, _exceeded(error, rules)[0])
            way = "up" if error.cosine is None else "down"
            return "" if value is None else f", {way} from {value:.3g} on the base"
    return ""


def limits_on(error: OutputError, rules: Rules) -> dict[str, float]:
    """The largest `distance` in each measure."""
    if error.cosine is not None:
        return {"cosine": 1 - rules.cosine, "mismatch": rules.mismatch}
    if error.kl is not None:
        usual = _HALF_LOST if (error.vectors or 0) >= _LEAST_VECTORS else 1
        is_given = "mismatch" in rules.given_limits
        return {"kl": rules.kl, "mismatch": rules.mismatch if is_given else usual}
    l2, gross = rules.l2, max(_HALF_LOST, rules.l2)
    if error.control is not None and error.compare is not Comparison.TOPK:
        l2 = min(l2, max(LEAP * error.control, _least_leap(rules)))
    return {
        "l2": l2,
        "worst": rules.worst,
        "mismatch": rules.mismatch,
        "detail": min(WORST_OVER_L2 * rules.l2, gross),
        "response": gross,
    }


def _least_leap(rules: Rules) -> float:
    return max(LEAP_SHARE_OF_LIMIT * rules.l2, L2_LIMITS[Precision.FP32])


def _exceeded(error: OutputError, rules: Rules) -> list[str]:
    """The names of the measures that are over their limits."""
    limits = limits_on(error, rules)
    over = [name for name, limit in limits.items() if distance(error, name) > limit]
    if error.compare is Comparison.TOPK and None not in (error.l2, error.mismatch):
        # A ranking may differ through near ties, or in the share of rows that the zoo allows.
        return over[::-1] if "mismatch" in over and len(over) > 1 else []
    return over
