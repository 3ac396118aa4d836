"""The frame that a check, a refresh and a sweep share: one run, from its start to its record."""

import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from perfgate.backends.device import BrokenDeviceError, Claim, claim_device
from perfgate.jobs.placement import placement_notes
from perfgate.judge import judge_runs
from perfgate.judge.overall import seems_slower
from perfgate.masking import Secrets
from perfgate.measure.approach import Approach
from perfgate.measure.causes.diagnosis import diagnose, rows_to_explain
from perfgate.measure.preparation import prepare_trials
from perfgate.measure.recorder import Recorder
from perfgate.measure.schedule import Schedule
from perfgate.measure.trial import Trial
from perfgate.records import Failure, LastSweep, Revision, Run, RunKind, RunState, Shard
from perfgate.render.wording import worst_first
from perfgate.system.environment import Monitor
from perfgate.system.failure import failure_of, failures_in, full_disk
from perfgate.system.workspace import Workspace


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

    def heading(
        self, kind: RunKind, head: Revision, zoo: Path, total_cases: int, monitor: Monitor
    ) -> Run:
        """A run that has no cases yet. `zoo` is the path from the root."""
        runner, target = monitor.runner
        return Run(
            id=uuid.uuid4().hex,
            kind=kind,
            started_at=datetime.now(UTC),
            head=head,
            runner=runner,
            target=target,
            environment=monitor.environment,
            zoo=zoo.as_posix(),
            suite=self.suite,
            patterns=self.patterns,
            shard=self.shard,
            total_cases=total_cases,
        )


class Job:
    """`heading` is the run without its cases, and `recorders` list them. Call `conduct` once.

    If it `overlaps`, cases share the host and spread over the cards. That suits sides that are
    compared only with each other, and not rates that a store keeps.
    """

    def __init__(
        self,
        heading: Run,
        recorders: Sequence[Recorder],
        workspace: Workspace,
        monitor: Monitor,
        causes_out: Path | None = None,
        *,
        overlaps: bool = False,
    ) -> None:
        self._heading, self._recorders = heading, recorders
        self._workspace, self._monitor, self._causes_out = workspace, monitor, causes_out
        self._started = time.monotonic()
        self._trials: list[Trial] = []
        self._overlaps = overlaps
        self._claim: Claim

    @property
    def heading(self) -> Run:
        return self._heading

    @property
    def recorders(self) -> Sequence[Recorder]:
        return self._recorders

    def note(self, *sentences: str) -> None:
        self._heading = replace(self._heading, notes=(*self._heading.notes, *sentences))

    def recall_sweep(self, state: LastSweep | None) -> None:
        self._heading = replace(self._heading, last_sweep=state)

    def conduct(self, work: Callable[[], None], on_start: Callable[[Run], None]) -> Run:
        """The run, also after an interruption, a broken device or a full disk: see its `state`.

        `work` runs with the device claimed, and calls `measure`. `on_start` gets the run as it
        would stand if perfgate were killed before measuring anything, and the complete one before
        causes are looked for.
        """
        cases = [[*each.cases.values()] for each in self._recorders if each.record.head]
        try:
            on_start(self._snapshot(RunState.INTERRUPTED))
            with claim_device(
                self._workspace, self._monitor, cases, overlaps=self._overlaps
            ) as self._claim:
                work()
                if failure := full_disk(failures_in(each.record for each in self._recorders)):
                    return self._snapshot(RunState.RUNNER_BROKEN, failure)
                self._find_causes(on_start)
        except KeyboardInterrupt:
            return self._snapshot(RunState.INTERRUPTED)
        except BrokenDeviceError as error:
            return self._snapshot(RunState.RUNNER_BROKEN, error.failure)
        except OSError as error:
            if failure := full_disk([failure_of(error)]):
                return self._snapshot(RunState.RUNNER_BROKEN, failure)
            raise
        return self._snapshot(RunState.COMPLETE)

    def measure(self, approach: Approach, recorders: Sequence[Recorder] | None = None) -> None:
        """`recorders` replace the listed ones, where the sides depend on the runner's past."""
        self._recorders = self._recorders if recorders is None else recorders
        schedule = Schedule(
            len(self._recorders),
            self._workspace.progress,
            self._monitor,
            budget_s=self._heading.budget_s,
            same_code=self._heading.same_code and approach.trusts_fingerprints(),
        )
        batches = prepare_trials(self._recorders, approach, self._workspace, self._claim)
        with closing(batches):
            schedule.run(batches)
        self._trials = schedule.trials
        while approach.asks_for_more([each.record for each in self._recorders]):
            schedule.time_undecided()

    def _find_causes(self, keep: Callable[[Run], None]) -> None:
        """The verdict is complete by now, so an interruption or an error only costs the causes."""
        if self._causes_out is None:
            return
        try:
            with suppress(KeyboardInterrupt):
                run = self._snapshot(RunState.COMPLETE)
                is_slower = run.kind is RunKind.CHECK and seems_slower(run.cases, run.total_cases)
                judged = worst_first(judge_runs([run], partial=True).cases)
                if rows := rows_to_explain(judged, suite_is_slower=is_slower):
                    keep(run)
                    diagnose(rows, self._trials, self._causes_out)
        except Exception as error:
            self.note(f"The search for causes broke off: {failure_of(error).cause}.")

    def _snapshot(self, state: RunState, failure: Failure | None = None) -> Run:
        """Whatever reaches a report, a store or a comment comes from here, without secrets."""
        recorders, environment = self._recorders, self._monitor.environment
        of_cases = (note for each in recorders for note in each.notes)
        of_places = placement_notes(recorders, self._workspace.target, environment)
        run = replace(
            self._heading,
            state=state,
            failure=failure,
            duration_s=time.monotonic() - self._started,
            runner=self._monitor.runner[0],
            environment=environment,
            notes=tuple(dict.fromkeys((*self._heading.notes, *of_cases, *of_places))),
            cases=tuple(each.record for each in recorders),
        )
        of_zoos = (case.entry.env for each in recorders for case in each.cases.values())
        return Secrets(self._workspace.whole_environ, *of_zoos).mask_record(run)
