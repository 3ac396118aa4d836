"""Decides which case runs next: accuracy for all, then timing for whichever has had the least."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean

from perfgate.judge import head_observations
from perfgate.judge.sequential import LOOKS
from perfgate.measure.accuracy.examiner import Examiner
from perfgate.measure.approach import Approach
from perfgate.measure.recorder import Recorder
from perfgate.measure.trial import Trial, prepare_sides
from perfgate.sides.preparing import Preparer
from perfgate.system.environment import Monitor
from perfgate.system.progress import Activity, Progress, Stage
from perfgate.system.workspace import Workspace


def prepare_trials(
    recorders: Sequence[Recorder], approach: Approach, workspace: Workspace
) -> list[Trial]:
    """Build each side once, find the models, and compute all references on all cores."""
    planned = (each for one in recorders if one.record.head for each in one.cases.items())
    preparer = Preparer(workspace, planned)
    workspace.progress.advance(Stage(Activity.PREPARING), 0.0, None)
    examiner = Examiner(preparer, workspace)
    trials = [Trial(each, prepare_sides(each, preparer), approach, examiner) for each in recorders]
    examiner.references.compute([trial.exam.wanted for trial in trials if trial.exam])
    return trials


@dataclass
class _Account:
    """The time that one case has had. `turn_s` is its last turn's, loading included."""

    trial: Trial
    verified: bool = False
    settled: bool = False
    spent_s: float = 0.0
    turn_s: float | None = None


class Schedule:
    """Runs trials. The budget covers timing only, and a pair that has started is finished.

    Going round the cases shares the budget evenly, and spreads each case's pairs over the run, so
    that one disturbed minute cannot decide it. `same_code` only improves the estimate of time left.
    """

    def __init__(
        self,
        trials: Sequence[Trial],
        progress: Progress,
        monitor: Monitor,
        *,
        budget_s: float | None = None,
        same_code: bool = False,
    ) -> None:
        self._accounts = [_Account(trial) for trial in trials]
        self._progress = progress
        self._monitor = monitor
        self._budget_s = math.inf if budget_s is None else budget_s
        self._first_look = 1 if same_code else LOOKS[0]
        self._started = time.monotonic()

    def run(self) -> None:
        for number, account in enumerate(self._accounts, 1):
            trial = account.trial
            stage = Stage(Activity.CHECKING, trial.record.id, number, len(self._accounts))
            with self._turn(account, stage):
                trial.checker.check_first()
                account.verified = True
                self._use_loaded_instances(account)
                trial.checker.check_further()
        self.time_undecided()
        self._soak([each.trial for each in self._accounts if each.trial.soaker.wants_more()])

    def time_undecided(self) -> None:
        """Until no case wants more, or the budget is spent. It may be called again after `run`."""
        for account in self._accounts:
            account.settled = not account.trial.timer.wants_more()
        while chosen := self._next():
            record = chosen.trial.record
            count = len(record.pairs) or len(head_observations(record))
            activity = Activity.PAIRING if record.pairs else Activity.TIMING
            with self._turn(chosen, Stage(activity, record.id, count)):
                self._time(chosen)

    def _soak(self, trials: Sequence[Trial]) -> None:
        for done, trial in enumerate(trials):
            left_s = (len(trials) - done) * trial.soaker.seconds
            stage = Stage(Activity.SOAKING, trial.record.id)
            self._progress.advance(stage, done / len(trials), left_s)
            while trial.soaker.wants_more():
                trial.soaker.soak_once()

    def _use_loaded_instances(self, account: _Account) -> None:
        """Time the instances that accuracy loaded, if that takes no more than this case's share."""
        cost_s = account.trial.timer.loaded_timing_s()
        fits = cost_s is not None and cost_s <= self._share_left_s(account)
        if fits and account.trial.timer.wants_more():
            self._time(account)

    def _time(self, account: _Account) -> None:
        trial = account.trial
        while True:
            started = time.monotonic()
            trial.timer.time_once(self._monitor, self._share_left_s(account))
            account.spent_s += time.monotonic() - started
            has_share = self._share_left_s(account) > 0
            if not (has_share and trial.timer.can_keep_processes()):
                return

    def _next(self) -> _Account | None:
        left_s = self._left_s()
        affordable = (
            account
            for account in self._accounts
            # A case that has had no time yet gets its turn while any is left.
            if left_s > ((account.turn_s or 0) if account.spent_s else 0)
        )
        by_time_had = sorted(affordable, key=lambda account: account.spent_s)
        return next((account for account in by_time_had if account.trial.timer.wants_more()), None)

    @contextmanager
    def _turn(self, account: _Account, stage: Stage) -> Iterator[None]:
        self._show(stage)
        self._monitor.read_other_processes()
        started = time.monotonic()
        try:
            yield
        finally:
            account.trial.crew.dismiss()
        account.settled = not account.trial.timer.wants_more()
        if account.spent_s:
            account.turn_s = time.monotonic() - started

    def _left_s(self) -> float:
        return self._budget_s - sum(account.spent_s for account in self._accounts)

    def _share_left_s(self, account: _Account) -> float:
        """What settled cases did not use goes to those that are still open."""
        open_accounts = [each for each in self._accounts if each is account or not each.settled]
        for_open_s = self._left_s() + sum(each.spent_s for each in open_accounts)
        return min(for_open_s / len(open_accounts) - account.spent_s, self._left_s())

    def _show(self, stage: Stage) -> None:
        known = [account.turn_s for account in self._accounts if account.turn_s]
        if not known:
            self._progress.advance(stage, 0.0, None)
            return
        typical_s = fmean(known)
        needed_s = sum(self._turns_left(a) * (a.turn_s or typical_s) for a in self._accounts)
        unverified_s = typical_s * sum(not account.verified for account in self._accounts)
        left_s = min(needed_s, max(self._left_s(), 0) + unverified_s)
        elapsed_s = time.monotonic() - self._started
        self._progress.advance(stage, elapsed_s / (elapsed_s + left_s), left_s)

    def _turns_left(self, account: _Account) -> int:
        """A guess: the case will be settled at its next look."""
        if not account.verified:
            return self._first_look
        if not account.trial.timer.wants_more():
            return 0
        record = account.trial.record
        done = len(record.pairs) or len(head_observations(record))
        return next((look - done for look in LOOKS if look > done), 1)
