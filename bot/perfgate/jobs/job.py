"""The frame that a check, a refresh and a sweep share: one run, from its start to its record."""

import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from perfgate.masking import Secrets
from perfgate.measure.causes.diagnosis import diagnose
from perfgate.measure.placement import common_device, placement_notes
from perfgate.measure.trial import Trial
from perfgate.records import Failure, Revision, Run, RunKind, RunState, Shard
from perfgate.system.device import BrokenDeviceError, claim_device
from perfgate.system.disk import causes_in, full_disk
from perfgate.system.environment import Monitor
from perfgate.system.failure import failure_of
from perfgate.system.workspace import Workspace
from perfgate.zoo import BuiltinBackend


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user asked to have measured, and where.

    With `causes_out`, red rows are explained, and the models that reproduce faults go there.
    """

    zoo: Path
    shard: Shard
    suite: str | None = None
    patterns: tuple[str, ...] = ()
    target: str = "auto"
    runner: str | None = None
    causes_out: Path | None = None


class Job:
    """Set `trials` and the rest of `heading`, then call `conduct`. `zoo` is the path from the root.

    `runner` and the monitor's environment are complete only once the work has started.
    """

    def __init__(
        self, kind: RunKind, request: Request, workspace: Workspace, head: Revision, zoo: Path
    ) -> None:
        self._label = request.runner
        self._causes_out = request.causes_out
        self._started = time.monotonic()
        self.workspace = workspace
        self.monitor = Monitor(workspace.target)
        self.trials: list[Trial] = []
        self.notes: list[str] = []
        self.heading = Run(
            id=uuid.uuid4().hex,
            kind=kind,
            started_at=datetime.now(UTC),
            head=head,
            runner=self._runner_name,
            target=workspace.target,
            environment=self.monitor.environment,
            zoo=zoo.as_posix(),
            suite=request.suite,
            patterns=request.patterns,
            shard=request.shard,
            total_cases=0,
        )

    @property
    def runner(self) -> tuple[str, str]:
        """The runner's name and target, by which the store files its runs."""
        return self._runner_name, self.workspace.target

    def conduct(self, work: Callable[[], None], on_start: Callable[[Run], None]) -> Run:
        """The run, also after an interruption, a broken device or a full disk: see its `state`.

        `on_start` gets the run as it would stand if perfgate were killed before measuring anything,
        and the complete one before causes are looked for.
        """
        for_engine = self._uses(BuiltinBackend.ENGINE)
        self.monitor.name_device(common_device([trial.record for trial in self.trials]))
        try:
            on_start(self._snapshot(RunState.INTERRUPTED))
            with claim_device(self.workspace, self.monitor, for_engine=for_engine):
                work()
                if failure := full_disk(causes_in(trial.record for trial in self.trials)):
                    return self._broken(failure)
                self._find_causes(on_start)
        except KeyboardInterrupt:
            return self._snapshot(RunState.INTERRUPTED)
        except BrokenDeviceError as error:
            return self._broken(error.failure)
        except OSError as error:
            if failure := full_disk([str(error)]):
                return self._broken(failure)
            raise
        return self._snapshot(RunState.COMPLETE)

    @property
    def _runner_name(self) -> str:
        return self._label or self.monitor.environment.device

    def _uses(self, backend: BuiltinBackend) -> bool:
        heads = (trial.record.head for trial in self.trials)
        return any(head and head.backend == backend for head in heads)

    def _find_causes(self, keep: Callable[[Run], None]) -> None:
        """The verdict is complete by now, so an interruption or an error only costs the causes."""
        if self._causes_out is None:
            return
        try:
            with suppress(KeyboardInterrupt):
                run = self._snapshot(RunState.COMPLETE)
                diagnose(run, self.trials, self.workspace, self._causes_out, keep)
        except Exception as error:
            self.notes.append(f"The search for causes broke off: {failure_of(error).cause}.")

    def _broken(self, failure: Failure) -> Run:
        return self._snapshot(RunState.RUNNER_BROKEN, failure)

    def _snapshot(self, state: RunState, failure: Failure | None = None) -> Run:
        """Whatever reaches a report, a store or a comment comes from here, without secrets."""
        cases = tuple(trial.record for trial in self.trials)
        of_cases = (note for trial in self.trials for note in trial.notes)
        notes = (*self.notes, *of_cases, *placement_notes(cases, self.workspace.target))
        run = replace(
            self.heading,
            state=state,
            failure=failure,
            duration_s=time.monotonic() - self._started,
            runner=self._runner_name,
            environment=self.monitor.environment,
            notes=tuple(dict.fromkeys(notes)),
            cases=cases,
        )
        of_zoos = (environ for trial in self.trials for environ in trial.zoo_environs)
        return Secrets(self.workspace.whole_environ, *of_zoos).mask_record(run)
