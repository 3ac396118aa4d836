"""The start that a refresh, a sweep and a calibration share: this commit's cases and past."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from perfgate.jobs.job import Job, Request
from perfgate.jobs.past import Past
from perfgate.jobs.placement import common_machine
from perfgate.measure.recorder import Recorder
from perfgate.records import Run, RunKind
from perfgate.sides.selection import shard_ids
from perfgate.sides.sides import Side, copy_side, open_working_tree
from perfgate.store import Store
from perfgate.system.environment import Monitor
from perfgate.system.git import find_repository
from perfgate.system.progress import Progress
from perfgate.system.workspace import Workspace, open_workspace
from perfgate.zoo import Case, check_selection, load_zoo, select_cases


@dataclass(frozen=True, kw_only=True)
class OneCommit:
    """`cases` are this shard's, and `heading` is their run before anything is measured."""

    head: Side
    cases: list[Case]
    past: Past
    heading: Run
    workspace: Workspace
    monitor: Monitor

    def recorder(self, case: Case, *, with_pinned: bool = False) -> Recorder:
        """Only the claimed device tells whose pins to look for."""
        return Recorder({self.head: case} | (self.past.pinned_side(case) if with_pinned else {}))

    def job(self, heading: Run, causes_out: Path | None) -> Job:
        listed = [self.recorder(case) for case in self.cases]
        return Job(heading, listed, self.workspace, self.monitor, causes_out)


@contextmanager
def open_commit(
    kind: RunKind, request: Request, store: Store, environ: Mapping[str, str], progress: Progress
) -> Iterator[OneCommit]:
    zoo = load_zoo(request.zoo)
    check_selection([zoo], request.suite, request.patterns)
    selected = {case.id: case for case in select_cases(zoo, request.suite, request.patterns)}
    cases = [selected[case_id] for case_id in shard_ids(list(selected), request.shard)]
    head = open_working_tree(request.zoo, environ)
    zoo_path = (head.checkout.folder / request.zoo.name).relative_to(head.checkout.root)
    with open_workspace(request.target, environ, progress) as workspace:
        head = _as_committed(head, environ, workspace.scratch)
        monitor = Monitor(workspace.target, common_machine(cases), request.runner)
        yield OneCommit(
            head=head,
            cases=cases,
            past=Past(store, head, zoo_path, monitor, workspace),
            heading=request.heading(kind, head.revision, zoo_path, len(selected), monitor),
            workspace=workspace,
            monitor=monitor,
        )


def _as_committed(head: Side, environ: Mapping[str, str], scratch: Path) -> Side:
    """A copy of the commit, so that no old build in the working tree is stored as its rate."""
    repository = find_repository(head.checkout.folder, environ)
    if repository is None or head.revision.commit is None or repository.has_edits():
        return head
    return copy_side(repository, head.revision.commit, head, scratch)
