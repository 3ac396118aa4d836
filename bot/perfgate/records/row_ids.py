"""Row ids. A case belongs to its zoo, so where two zoos use one id, their rows name the zoo."""

from collections import defaultdict
from collections.abc import Iterable

from perfgate.records.case import CaseRun
from perfgate.records.run import Run


def zoo_id(zoo: str, case_id: str) -> str:
    return f"{zoo}:{case_id}"


def shared_ids(runs: Iterable[Run]) -> set[str]:
    """The case ids that several zoos use."""
    zoos: dict[str, set[str]] = defaultdict(set)
    for run in runs:
        for case in run.cases:
            zoos[case.id].add(run.zoo)
    return {case_id for case_id, own in zoos.items() if len(own) > 1}


def row_ids(run: Run, case: CaseRun) -> tuple[str, str]:
    """Both ids that the case's row may have. A report has a row for one of them."""
    return case.id, zoo_id(run.zoo, case.id)


def cases_by_row(runs: Iterable[Run]) -> dict[str, tuple[Run, CaseRun]]:
    return {name: (run, case) for run in runs for case in run.cases for name in row_ids(run, case)}
