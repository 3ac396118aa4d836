"""The strict gate, for which `review` is red until somebody with write access accepts it."""

from collections.abc import Sequence
from dataclasses import replace

from perfgate.records import Acceptance, Report, Verdict

_NEXT_STEP = (
    "This gate is strict, so a result that needs a look is red: "
    "fix what its row says, or have a maintainer accept it."
)


def to_review(report: Report) -> tuple[tuple[str, str], ...]:
    """The runner and id of each row that asks for a look."""
    return tuple(
        (row.runner, row.id)
        for row in report.gated
        if row.verdict is Verdict.REVIEW and not row.accepted
    )


def strictly(report: Report, acceptances: Sequence[Acceptance] = ()) -> Report:
    if report.verdict is not Verdict.REVIEW:
        return report
    waiting = set(to_review(report))
    used = [each for each in acceptances if waiting & set(each.reviewed)]
    if acceptances and waiting <= {row for each in used for row in each.reviewed}:
        return replace(report, acceptances=tuple(dict.fromkeys([*report.acceptances, *used])))
    return replace(report, verdict=Verdict.FAIL, notes=(_NEXT_STEP, *report.notes))
