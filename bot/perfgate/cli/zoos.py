"""A command that is given several zoos measures each by itself, and joins their runs."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from perfgate.jobs.job import Request
from perfgate.judge import judge_runs
from perfgate.records import Report
from perfgate.store import Store, open_store
from perfgate.zoo import check_selection, load_zoo, select_cases

AnyRequest = TypeVar("AnyRequest", bound=Request)


@contextmanager
def open_zoos(
    request: AnyRequest, zoos: Sequence[Path], location: str | None
) -> Iterator[list[tuple[AnyRequest, Store]]]:
    """A request and a store for each zoo that has a part in the selection."""
    with ExitStack() as stores:
        yield [
            (each, stores.enter_context(open_store(location, each.zoo.parent, os.environ)))
            for each in _split(request, list({zoo.resolve(): zoo for zoo in zoos}.values()))
        ]


def _split(request: AnyRequest, paths: Sequence[Path]) -> Iterator[AnyRequest]:
    if len(paths) == 1:
        yield replace(request, zoo=paths[0])
        return
    zoos, suite = list(map(load_zoo, paths)), request.suite
    check_selection(zoos, suite, request.patterns)
    for number, (path, zoo) in enumerate(zip(paths, zoos, strict=True), 1):
        # A zoo that lacks the suite is not passed over: the change may have emptied it.
        patterns = tuple(each for each in request.patterns if select_cases(zoo, suite, [each]))
        if patterns or not request.patterns:
            causes_out = request.causes_out and request.causes_out / f"zoo-{number}"
            yield replace(request, zoo=path, patterns=patterns, causes_out=causes_out)


def reports_by_zoo(report: Report) -> list[Report]:
    """The report of each zoo alone, in the order in which they were measured."""
    return [judge_runs([run], partial=True) for run in report.runs]
