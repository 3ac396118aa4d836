"""What a comparison did not show, even though it found nothing wrong."""

from collections.abc import Iterator, Sequence

from perfgate.grouping import grouped
from perfgate.judge.distances import REFERENCE_NOISE
from perfgate.judge.limits import is_violation, size_of
from perfgate.records import (
    Accuracy,
    AccuracyCheck,
    AccuracyStatus,
    Comparison,
    Doubt,
    OutputError,
    Rules,
)

_REAL_INPUTS = "Give the model real inputs in the zoo, as `inputs: {NAME: {file: rows.npy}}`"
_OR_IGNORE = "set `compare: ignore` for that output"
_WRITE_OUTPUTS = "Have the backend give every output of the model, with its type and shape"
_DOUBTS = {
    Doubt.EMPTY: ("is empty on these inputs", f"{_REAL_INPUTS}, or {_OR_IGNORE}."),
    Doubt.RANDOM: (
        "is random",
        f"Turn the model's noise off through its inputs in the zoo, or {_OR_IGNORE}.",
    ),
}
# An output that two inputs move by less than this is a constant with rounding on it.
_CONSTANT = 10 * REFERENCE_NOISE


def missing_evidence(checks: Sequence[AccuracyCheck], rules: Rules) -> Iterator[Accuracy]:
    """An `unchecked` for each reason why agreement with the reference proves too little."""
    for reason, advice in _gaps(checks, rules):
        yield Accuracy(status=AccuracyStatus.UNCHECKED, reason=reason, advice=advice)


def _gaps(checks: Sequence[AccuracyCheck], rules: Rules) -> Iterator[tuple[str, str]]:
    for check in checks:
        if check.reference_failure:
            advice = "Make the model run on ONNX Runtime, or name one that does as its `reference`."
            yield f"the reference failed: {check.reference_failure.cause}", advice
        elif not check.errors:
            yield "the outputs were not compared", f"{_WRITE_OUTPUTS}."
    found = (error for check in checks for error in check.errors)
    for name, errors in grouped(found, lambda error: error.name).items():
        if rules.comparison(name) is not Comparison.IGNORE:
            yield from _uncompared(errors, rules.comparison(name))
    for check in checks:
        for part in check.unreached:
            yield f"no input reached {part}", f"{_REAL_INPUTS}, with rows that reach it."
    yield from _blind_spots(checks, rules)


def _uncompared(errors: Sequence[OutputError], wanted: Comparison) -> Iterator[tuple[str, str]]:
    """`errors` are those of one output, on each set of inputs."""
    first = errors[0]
    for error in errors:
        if error.compare is not wanted:
            reason = f"output {error.name} was compared as {error.compare}, not as {wanted}"
            yield reason, "Merge the base branch into this one, and run the check again."
    if all(error.problem and error.l2 is error.vectors is None for error in errors):
        reason = f"output {first.name} {first.problem}, as on the base, so no value was compared"
        advice = _REAL_INPUTS if first.mismatch else _WRITE_OUTPUTS
        yield reason, f"{advice}, or {_OR_IGNORE}."
    if first.doubt and all(error.doubt for error in errors):
        phrase, advice = _DOUBTS[first.doubt]
        yield f"output {first.name} {phrase}, so no value was compared", advice


def _blind_spots(checks: Sequence[AccuracyCheck], rules: Rules) -> Iterator[tuple[str, str]]:
    """Where the comparison, tried on a spoiled copy of the reference, did not object."""
    spoiled = [
        error
        for check in checks
        for error in check.reference_shift
        if rules.comparison(error.name) is not Comparison.IGNORE
    ]
    noticed = {error.name for error in spoiled if is_violation(error, rules)}
    advice = f"{_REAL_INPUTS}, or lower its `tolerance`."
    if spoiled and not noticed:
        reason = "other inputs do not move the reference past the limit"
        yield f"{reason}, so agreement proves nothing", advice
    for error in spoiled:
        if error.name not in noticed and size_of(error) > _CONSTANT:
            yield f"output {error.name} would pass with another input's values", advice
