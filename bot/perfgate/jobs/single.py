"""The start that `verify`, `bench` and `compile` share: a model of the working tree, no report."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from perfgate.backends.device import claim_device
from perfgate.errors import PerfgateError, RunError, UsageError
from perfgate.measure.accuracy.examiner import Examiner
from perfgate.measure.approach import HeadAlone
from perfgate.measure.recorder import Recorder
from perfgate.measure.seats import Seat
from perfgate.measure.trial import Trial
from perfgate.records import Failure, Role, Trouble
from perfgate.sides.preparing import Preparer
from perfgate.sides.sides import Side, open_working_tree
from perfgate.sides.subjects import Subject
from perfgate.system.environment import Monitor
from perfgate.system.failure import SideError
from perfgate.system.progress import Progress
from perfgate.system.workspace import ReferenceSettings, Workspace, open_workspace
from perfgate.zoo import Case


@dataclass(frozen=True, kw_only=True)
class WorkingTree:
    side: Side
    workspace: Workspace
    preparer: Preparer
    monitor: Monitor

    def prepare(self, case: Case) -> Subject:
        return self.preparer.prepare(self.side, case)

    def trial(self, subject: Subject) -> Trial:
        """The same that `check` would make of a head that has no base."""
        recorder = Recorder({self.side: subject.case})
        recorder.prepared(subject)
        examiner = Examiner(self.preparer, self.workspace)
        trial = Trial(recorder, {Role.HEAD: subject}, HeadAlone(), examiner, Seat())
        self.workspace.resources.callback(trial.crew.dismiss)
        return trial

    def device(self, case: Case) -> str:
        entry = case.entry
        return entry.backend.device_for(entry.options) or self.monitor.environment.device


@contextmanager
def open_working(
    cases: Sequence[Case],
    zoo: Path,
    target_choice: str,
    environ: Mapping[str, str],
    progress: Progress,
    *,
    needs_device: bool = True,
    reference: ReferenceSettings | None = None,
) -> Iterator[WorkingTree]:
    """In the block, a model that breaks raises PerfgateError."""
    with open_workspace(target_choice, environ, progress) as workspace, ExitStack() as claim:
        workspace = replace(workspace, reference=reference or workspace.reference)
        side, monitor = open_working_tree(zoo, environ), Monitor(workspace.target)
        preparer = Preparer(workspace, ((side, case) for case in cases))
        if needs_device:
            claim.enter_context(claim_device(workspace, monitor, [cases])).confirm()
        try:
            yield WorkingTree(side=side, workspace=workspace, preparer=preparer, monitor=monitor)
        except SideError as error:
            raise _explain(error.failure, cases[0].id) from error


def require_working(trial: Trial) -> None:
    """Raise PerfgateError if its side broke."""
    if failure := trial.recorder.side(Role.HEAD).failure:
        raise _explain(failure, trial.record.id)


def _explain(failure: Failure, case_id: str) -> PerfgateError:
    speaks_for_itself = failure.trouble in (Trouble.DEVICE, Trouble.MODEL)
    cause = failure.detail if speaks_for_itself else failure.cause
    kind = UsageError if failure.trouble in (None, Trouble.MODEL) else RunError
    return kind(f"{case_id}: {cause}", log=failure.log)
