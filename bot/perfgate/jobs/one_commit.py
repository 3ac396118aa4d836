"""The start that a refresh, a sweep and a calibration share: this commit's cases and past."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from perfgate.jobs.job import Job, Request
from perfgate.jobs.past import Past
from perfgate.measure.approach import Approach, in_pairs
from perfgate.measure.trial import Trial
from perfgate.records import RunKind
from perfgate.sides.selection import shard_ids
from perfgate.sides.sides import Side, copy_side, open_working_tree
from perfgate.store import Store
from perfgate.system.git import find_repository
from perfgate.system.workspace import Progress, open_workspace
from perfgate.zoo import Case, check_selection, load_zoo, select_cases


@dataclass(frozen=True)
class OneCommit:
    """`cases` are this shard's."""

    job: Job
    head: Side
    cases: list[Case]
    past: Past

    def trial(self, case: Case, approach: Approach, *, with_pinned: bool = False) -> Trial:
        sides = {self.head: case} | (self.past.pinned_side(case) if with_pinned else {})
        return Trial(sides, self.job.workspace, self.job.heading.total_cases, approach)


@contextmanager
def open_commit(
    kind: RunKind, request: Request, store: Store, environ: Mapping[str, str], progress: Progress
) -> Iterator[OneCommit]:
    """The job's trials list the cases; the caller replaces them once the runner is known."""
    zoo = load_zoo(request.zoo)
    check_selection([zoo], request.suite, request.patterns)
    selected = {case.id: case for case in select_cases(zoo, request.suite, request.patterns)}
    cases = [selected[case_id] for case_id in shard_ids(list(selected), request.shard)]
    head = open_working_tree(request.zoo, environ)
    zoo_path = (head.checkout.folder / request.zoo.name).relative_to(head.checkout.root)
    with open_workspace(request.target, environ, progress) as workspace:
        head = _as_committed(head, environ, workspace.scratch)
        job = Job(kind, request, workspace, head.revision, zoo_path)
        job.heading = replace(job.heading, total_cases=len(selected))
        commit = OneCommit(job, head, cases, Past(job, store, head, environ))
        job.trials = [commit.trial(case, Approach(next_sides=in_pairs)) for case in cases]
        yield commit


def _as_committed(head: Side, environ: Mapping[str, str], scratch: Path) -> Side:
    """A copy of the commit, so that no old build in the working tree is stored as its rate."""
    repository = find_repository(head.checkout.folder, environ)
    if repository is None or head.revision.commit is None or repository.has_edits():
        return head
    return copy_side(repository, head.revision.commit, head, scratch)
