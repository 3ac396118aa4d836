"""One model on the working tree, for `verify`, `bench` and `compile`."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from perfgate.backends.command import call_command
from perfgate.backends.model_worker import Loaded, ModelWorker
from perfgate.backends.plans import CompiledPlan, TimedStep
from perfgate.errors import PerfgateError, RunError, UsageError
from perfgate.judge.speed import UNPAIRED_OBSERVATIONS
from perfgate.measure.bursts import take_turns
from perfgate.measure.placement import named_device
from perfgate.records import Observation
from perfgate.sides.sides import open_working_tree
from perfgate.sides.subjects import CommandSubject, FoundModel, Preparer
from perfgate.system.device import claim_device
from perfgate.system.environment import Monitor
from perfgate.system.failure import SideError
from perfgate.system.workspace import Progress, ReferenceSettings, Workspace, open_workspace
from perfgate.zoo import BuiltinBackend, Case, input_shapes


@dataclass(frozen=True, kw_only=True)
class Single:
    """A model that was found. `device` names the card or processor."""

    subject: FoundModel | CommandSubject
    workspace: Workspace
    preparer: Preparer
    device: str


@dataclass(frozen=True, kw_only=True)
class Timing:
    """`first_load` is None for a command; `steps` is empty unless a profile was asked for."""

    observations: tuple[Observation, ...]
    first_load: Loaded | None = None
    steps: tuple[TimedStep, ...] = ()


@contextmanager
def open_single(
    case: Case,
    zoo: Path,
    target_choice: str,
    environ: Mapping[str, str],
    progress: Progress,
    *,
    needs_device: bool = True,
    reference: ReferenceSettings | None = None,
) -> Iterator[Single]:
    """Prepare `case`. In the block, a model that breaks raises PerfgateError."""
    with open_workspace(target_choice, environ, progress) as workspace, ExitStack() as claim:
        workspace = replace(workspace, reference=reference or workspace.reference)
        monitor, preparer = Monitor(workspace.target), Preparer(workspace)
        subject = preparer.find(open_working_tree(zoo, environ), case)
        if needs_device:
            for_engine = case.entry.backend is BuiltinBackend.ENGINE
            claim.enter_context(claim_device(workspace, monitor, for_engine=for_engine))
        device = named_device(case.entry) or monitor.environment.device
        try:
            yield Single(subject=subject, workspace=workspace, preparer=preparer, device=device)
        except SideError as error:
            raise _explain(error, case) from error


def time_model(single: Single, *, profile: bool = False) -> Timing:
    """Observe a few fresh instances, each in a process of its own."""
    subject, workspace = single.subject, single.workspace
    if profile:
        _engine_subject(single, "--profile")
    if isinstance(subject, CommandSubject):
        calls = (call_command(subject, workspace) for _ in range(UNPAIRED_OBSERVATIONS))
        return Timing(observations=tuple(calls))
    inputs = single.preparer.inputs(subject, seed=0)
    loads, observations, steps = [], [], []
    for number in range(1, UNPAIRED_OBSERVATIONS + 1):
        workspace.progress.note(f"Timing instance {number} of {UNPAIRED_OBSERVATIONS}")
        with _start(subject, workspace) as worker:
            loads.append(worker.load(inputs))
            observations += take_turns([worker], threshold=subject.case.entry.threshold)
            if profile and number == UNPAIRED_OBSERVATIONS:
                steps = worker.profile()
    return Timing(observations=tuple(observations), first_load=loads[0], steps=tuple(steps))


def compile_model(single: Single, *, dry_run: bool) -> CompiledPlan:
    subject = _engine_subject(single, "`compile`")
    with _start(subject, single.workspace) as worker:
        if dry_run:
            folder = subject.side.checkout.folder
            return worker.dry_run(input_shapes(subject.case, subject.model.path, folder))
        plan = worker.load(single.preparer.inputs(subject, seed=0)).plan
    assert plan is not None, "the engine describes every instance"
    return plan


def _engine_subject(single: Single, purpose: str) -> FoundModel:
    subject = single.subject
    if isinstance(subject, CommandSubject) or subject.backend is not BuiltinBackend.ENGINE:
        cause = f"{purpose} needs the engine backend, and the zoo gives {subject.case.id} another"
        raise UsageError(f"{cause}; name the model by its path instead")
    return subject


def _start(subject: FoundModel, workspace: Workspace) -> ModelWorker:
    return ModelWorker(subject, workspace, on_tuning=workspace.progress.note)


def _explain(error: SideError, case: Case) -> PerfgateError:
    """The worker's log goes in a note, which `--debug` shows."""
    speaks_for_itself = error.kind in ("DeviceError", "ModelError", "UnsupportedError")
    message = f"{case.id}: {error.detail if speaks_for_itself else error.failure.cause}"
    explained = RunError(message) if error.kind == "DeviceError" else UsageError(message)
    explained.add_note(error.failure.log)
    return explained
