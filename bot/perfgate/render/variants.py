"""A variant against its original, in one phrase."""

from perfgate.judge.limits import size_of
from perfgate.records import CaseResult, OutputError


def describe(row: CaseResult) -> str:
    """Such as "against net, it has about 2.1 times the rate, 25% of the size, L2 error 0.012"."""
    standing = row.standing
    if standing is None:
        return ""
    parts = []
    if standing.rate_ratio:
        # The two rows were timed one after the other, so the ratio has no interval.
        parts.append(f"about {_share(standing.rate_ratio)} the rate")
    if standing.size_ratio:
        parts.append(f"{_share(standing.size_ratio)} the size")
    originals = {metric.name: metric.value for metric in standing.metrics}
    for metric in row.metrics:
        if metric.head is not None and (original := originals.get(metric.name)) is not None:
            parts.append(f"{metric.name} {metric.head:.4g} in place of {original:.4g}")
    own = [error for error in row.accuracy.errors if error not in row.accuracy.changes]
    if own and (error := _error(max(own, key=size_of))):
        parts.append(error)
    return f"against {standing.reference}, it has {', '.join(parts)}" if parts else ""


def _share(ratio: float) -> str:
    return f"{100 * ratio:.2g}% of" if ratio < 0.95 else f"{ratio:,.1f} times"


def _error(error: OutputError) -> str:
    if error.kl is not None:
        return f"KL {error.kl:.3g}"
    if error.cosine is not None:
        return f"cosine {error.cosine:.4f}"
    return "" if error.l2 is None else f"L2 error {error.l2:.2g}"
