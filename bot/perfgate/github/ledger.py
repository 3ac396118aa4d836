"""What is known about a commit so far, kept out of sight in its pull request's comment.

Runners, shards and re-runs may be published one by one, and a chat command has no report at all.
Each starts from the ledger, so a later result adds to an earlier one and cannot erase it.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import replace

from perfgate.github.delivery import base_of
from perfgate.github.events import Origin
from perfgate.github.journal import StatusEntry, is_same_branch
from perfgate.github.payloads import PullRequest
from perfgate.github.plan import Expectation, unmet
from perfgate.github.strictness import strictly
from perfgate.judge import judge_runs
from perfgate.judge.merge import distinct
from perfgate.records import Acceptance, Report, Run, RunState, Verdict
from perfgate.records.fields import CommitHash, record
from perfgate.zoo import Zoo

# Of the runs behind a red row, the journal has room for this many.
MAX_RED_MARKS = 8

_LOST = (
    "An earlier result for this commit was red, and its measurements are gone; "
    "push a new commit, or have a maintainer accept it."
)


@record
class Ledger:
    """`run_id` and `attempt` name the workflow run that measured `commit` last.

    `branch` is the pull request's base. `expected` and `strict` are from its plan.
    `runners` must each report, and so must `outdated`, which measured other sides than `runs` did.
    `problems` fail the verdict. `acceptances` outlive the commit.
    `lost` has the marks of runs that the journal knows as red, and that are not in `runs`.
    `trimmed` says that the runs did not fit, and hold only their worst cases.
    """

    commit: CommitHash
    branch: str = ""
    run_id: int | None = None
    attempt: int = 1
    runs: tuple[Run, ...] = ()
    runners: tuple[str, ...] = ()
    expected: tuple[Expectation, ...] = ()
    strict: bool = False
    outdated: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    acceptances: tuple[Acceptance, ...] = ()
    lost: tuple[str, ...] = ()
    trimmed: bool = False

    @property
    def base(self) -> str | None:
        return base_of(self.runs)

    def judge(self, zoos: Mapping[str, Zoo]) -> Report:
        """`zoos` are the base's, by path."""
        report = judge_runs(
            self.runs,
            trusted=zoos,
            runners=(*self.runners, *([each.runner for each in self.expected] or self.outdated)),
            acceptances=self.acceptances,
            problems=(
                *self.problems,
                *unmet(self.expected, self.runs),
                *([_LOST] * bool(self.lost)),
            ),
        )
        return strictly(report, self.acceptances) if self.strict else report

    def has_base_of(self, other: "Ledger") -> bool:
        return self.base == other.base and is_same_branch(self.branch, other.branch)

    def is_of(self, pull: PullRequest) -> bool:
        """Whether it is about the pull request's present head and base."""
        return self.commit == pull.head.sha and is_same_branch(self.branch, pull.base_branch)

    def red_marks(self, report: Report) -> tuple[str, ...]:
        """What the journal keeps, so that losing this ledger cannot make a red row green."""
        is_red = any(each.verdict is Verdict.FAIL for each in report.gated)
        return (*self.lost, *(map(_mark, self.runs) if is_red else ()))[:MAX_RED_MARKS]


def as_attempt(run: Run) -> Run:
    """A job's run measured its commit, whatever files a build or an earlier job left beside it."""
    return replace(run, head=replace(run.head, dirty=False))


def with_lost(ledger: Ledger, earlier: Ledger | None, result: StatusEntry | None) -> Ledger:
    """Take note of the runs that the journal's `result` calls red, and that neither ledger has."""
    red_marks = result.red.split(".") if result and result.red else []
    known = set(map(_mark, (*ledger.runs, *(earlier.runs if earlier else ()))))
    return replace(ledger, lost=tuple(mark for mark in red_marks if mark not in known))


def add_earlier(ledger: Ledger, earlier: Ledger | None, origin: Origin) -> Ledger:
    """`ledger`, which `origin` brought, with whatever still holds of the one before it."""
    if earlier is None:
        return ledger
    acceptances = tuple(dict.fromkeys([*earlier.acceptances, *ledger.acceptances]))
    if earlier.commit != ledger.commit or not is_same_branch(earlier.branch, ledger.branch):
        # What needed a look has no size to hold a later commit to, so it needs another look.
        carried = (replace(each, reviewed=()) for each in acceptances if each.regressions)
        return replace(ledger, acceptances=tuple(carried))
    runs, problems = tuple(map(as_attempt, earlier.runs)), ledger.problems
    newest = max(ledger, earlier, key=lambda each: (each.run_id or 0, each.attempt))
    if newest is earlier:
        # An older run that is published late does not make up for what went wrong in a newer one.
        problems = tuple(dict.fromkeys([*earlier.problems, *problems]))
    elif earlier.run_id == ledger.run_id and earlier.attempt < ledger.attempt:
        # A broken device may not know its own name, so a repaired one would never replace it.
        runs = tuple(run for run in runs if run.state is not RunState.RUNNER_BROKEN)
    elif ledger.run_id and earlier.run_id == ledger.run_id and origin.relayed is None:
        # Each job of this run publishes for itself, so the earlier problems are another job's.
        problems = tuple(dict.fromkeys([*earlier.problems, *problems]))
    kept = [run for run in runs if all(_can_join(run, new) for new in ledger.runs)]
    # A runner that measured other sides has to measure again: its verdict must not just vanish.
    outdated = [*earlier.outdated, *(run.runner for run in runs if run not in kept)]
    return replace(
        ledger,
        run_id=newest.run_id,
        attempt=newest.attempt,
        runs=tuple(distinct([*kept, *ledger.runs])),
        outdated=tuple(dict.fromkeys(outdated)),
        problems=problems,
        acceptances=acceptances,
    )


def _mark(run: Run) -> str:
    return hashlib.sha256(run.id.encode()).hexdigest()[:6]


def _can_join(old: Run, new: Run) -> bool:
    """Whether both are parts of one report, or attempts at one part that can be pooled."""
    is_repeat = (old.runner, old.target, old.shard) == (new.runner, new.target, new.shard)
    if is_repeat and old.head.commit is None:
        return False
    bases = {run.base.commit for run in (old, new) if run.base}
    return old.head.commit == new.head.commit and len(bases) <= 1
