"""Decides which case runs next: accuracy for all, then timing for whichever has had the least."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from perfgate.judge import head_observations
from perfgate.judge.sequential import LOOKS
from perfgate.measure.lanes import Lanes, open_lanes
from perfgate.measure.soak_choice import quickest_with_changed_code
from perfgate.measure.trial import Trial
from perfgate.system.environment import Monitor
from perfgate.system.progress import Activity, Progress, Stage


@dataclass(eq=False)
class _Account:
    """The time that one case has had. `turn_s` is its last turn's, loading included."""

    trial: Trial
    verified: bool = False
    settled: bool = False
    spent_s: float = 0.0
    turn_s: float | None = None
    has_turn: bool = False

    def own_clock(self) -> float:
        """It stands still while the case waits for its card."""
        return time.monotonic() - self.trial.crew.seat.waited_s


class Schedule:
    """Runs trials. The budget covers timing only, and a pair that has started is finished.

    Going round the cases shares the budget evenly, and spreads each case's pairs over the run, so
    that one disturbed minute cannot decide it. `same_code` only improves the estimate of time left.
    """

    def __init__(
        self,
        count: int,
        progress: Progress,
        monitor: Monitor,
        *,
        budget_s: float | None = None,
        same_code: bool = False,
    ) -> None:
        self._count = count
        self._accounts: list[_Account] = []
        self._progress = progress
        self._monitor = monitor
        self._budget_s = math.inf if budget_s is None else budget_s
        self._first_look = 1 if same_code else LOOKS[0]
        self._started = 0.0

    @property
    def trials(self) -> list[Trial]:
        return [each.trial for each in self._accounts]

    def run(self, batches: Iterable[Sequence[Trial]]) -> None:
        """They come in the order in which they start, `count` in all."""
        with open_lanes(self._monitor) as lanes:
            for batch in batches:
                known, self._started = len(self._accounts), self._started or time.monotonic()
                self._accounts += map(_Account, batch)
                for number, account in enumerate(self._accounts[known:], known + 1):
                    stage = Stage(Activity.CHECKING, account.trial.record.id, number, self._count)
                    self._start(lanes, account, stage, self._check)
            self._time_undecided(lanes)
        for trial in quickest_with_changed_code(self.trials):
            trial.soaker.suspect()
        self._soak([trial for trial in self.trials if trial.soaker.wants_more()])

    def time_undecided(self) -> None:
        """Until no case wants more, or the budget is spent. It may be called again after `run`."""
        for account in self._accounts:
            account.settled = not account.trial.timer.wants_more()
        with open_lanes(self._monitor) as lanes:
            self._time_undecided(lanes)

    def _time_undecided(self, lanes: Lanes) -> None:
        while (chosen := self._next()) or lanes.wait_for_one():
            if chosen:
                record = chosen.trial.record
                count = len(record.pairs) or len(head_observations(record))
                activity = Activity.PAIRING if record.pairs else Activity.TIMING
                self._start(lanes, chosen, Stage(activity, record.id, count), self._time)

    def _start(
        self, lanes: Lanes, account: _Account, stage: Stage, work: Callable[[_Account], None]
    ) -> None:
        """Give the case a turn."""

        def turn() -> None:
            self._show(stage)
            started = account.own_clock()
            try:
                work(account)
            finally:
                account.trial.crew.dismiss()
            account.settled = not account.trial.timer.wants_more()
            if account.spent_s:
                account.turn_s = account.own_clock() - started
            account.has_turn = False

        account.has_turn = True
        lanes.run(account.trial.crew, turn)

    def _check(self, account: _Account) -> None:
        trial = account.trial
        if trial.checker.head_may_run_for_both():
            with trial.head_for_both():
                self._use_loaded_instances(account)
        if not trial.record.ran_head_for_both:
            trial.checker.check_first()
            self._use_loaded_instances(account)
        trial.checker.check_further()

    def _soak(self, trials: Sequence[Trial]) -> None:
        for done, trial in enumerate(trials):
            left_s = (len(trials) - done) * trial.soaker.length.most_s
            stage = Stage(Activity.SOAKING, trial.record.id)
            self._progress.advance(stage, done / len(trials), left_s)
            while trial.soaker.wants_more():
                trial.soaker.soak_once()

    def _use_loaded_instances(self, account: _Account) -> None:
        """Time the instances that accuracy loaded, if that takes no more than this case's share."""
        account.verified = True
        cost_s = account.trial.timer.loaded_timing_s()
        fits = cost_s is not None and cost_s <= self._share_left_s(account)
        if fits and account.trial.timer.wants_more():
            self._time(account)

    def _time(self, account: _Account) -> None:
        trial = account.trial
        while True:
            started = account.own_clock()
            trial.timer.time_once(self._monitor, self._share_left_s(account))
            account.spent_s += account.own_clock() - started
            has_share = self._share_left_s(account) > 0
            if not (has_share and trial.timer.can_keep_processes()):
                return

    def _next(self) -> _Account | None:
        running = [account for account in self._accounts if account.has_turn]
        left_s = self._left_s() - sum(account.turn_s or 0 for account in running)
        affordable = (
            account
            for account in self._accounts
            # A case that has had no time yet gets its turn while any is left.
            if account not in running and left_s > ((account.turn_s or 0) if account.spent_s else 0)
        )
        by_time_had = sorted(affordable, key=lambda account: account.spent_s)
        return next((account for account in by_time_had if account.trial.timer.wants_more()), None)

    def _left_s(self) -> float:
        return self._budget_s - sum(account.spent_s for account in self._accounts)

    def _share_left_s(self, account: _Account) -> float:
        """What settled cases did not use goes to those that are still open."""
        open_accounts = [each for each in self._accounts if each is account or not each.settled]
        for_open_s = self._left_s() + sum(each.spent_s for each in open_accounts)
        sharers = len(open_accounts) + self._count - len(self._accounts)
        return min(for_open_s / sharers - account.spent_s, self._left_s())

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
