"""What is known about a commit so far, kept out of sight in its comment and its check run.

Runners, shards and re-runs may be published one by one, and a chat command has no report at all.
Each starts from the ledger, so a later result adds to an earlier one and cannot erase it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from perfgate.github.events import Origin
from perfgate.github.expectations import Expectation, unmet
from perfgate.github.hidden import hide
from perfgate.github.strictness import strictly
from perfgate.judge import condense, judge_runs
from perfgate.judge.merge import distinct
from perfgate.records import Acceptance, Report, Run, RunState
from perfgate.records.fields import CommitHash, record
from perfgate.render.wording import worst_first
from perfgate.zoo import Zoo

# Leaves a third of a comment for what people read.
MAX_LEDGER_BYTES = 42_000


@record
class Ledger:
    """`run_id` and `attempt` name the workflow run that measured `commit` last.

    `runners` must each report, and so must `outdated`, which measured other sides than `runs` did.
    `problems` fail the verdict. `acceptances` outlive the commit.
    `trimmed` says that the runs did not fit, and hold only their worst cases.
    """

    commit: CommitHash
    run_id: int | None = None
    attempt: int = 1
    runs: tuple[Run, ...] = ()
    runners: tuple[str, ...] = ()
    expected: tuple[Expectation, ...] = ()
    strict: bool = False
    outdated: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    acceptances: tuple[Acceptance, ...] = ()
    trimmed: bool = False

    @property
    def base(self) -> str | None:
        """The commit that the runs compared with."""
        return next((run.base.commit for run in self.runs if run.base and run.base.commit), None)

    def judge(self, zoos: Mapping[str, Zoo]) -> Report:
        """`zoos` are the base's, by path."""
        report = judge_runs(
            self.runs,
            trusted=next(iter(zoos.values())) if len(zoos) == 1 else None,
            runners=(*self.runners, *(each.runner for each in self.expected), *self.outdated),
            acceptances=self.acceptances,
            problems=(*self.problems, *unmet(self.expected, self.runs)),
        )
        return strictly(report, self.acceptances) if self.strict else report

    def is_newer_than(self, origin: Origin) -> bool:
        if self.commit != origin.commit or not (self.run_id and origin.run_id):
            return False
        return (self.run_id, self.attempt) > (origin.run_id, origin.attempt)


def add_earlier(ledger: Ledger, earlier: Ledger | None, origin: Origin) -> Ledger:
    """`ledger`, which `origin` brought, with whatever still holds of the one before it."""
    if earlier is None:
        return ledger
    acceptances = tuple(dict.fromkeys([*earlier.acceptances, *ledger.acceptances]))
    if earlier.commit != ledger.commit:
        # What needed a look has no size to hold a later commit to, so it needs another look.
        carried = (replace(each, reviewed=()) for each in acceptances if each.regressions)
        return replace(ledger, acceptances=tuple(carried))
    runs, problems = earlier.runs, ledger.problems
    if earlier.run_id == ledger.run_id and earlier.attempt < ledger.attempt:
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
        runs=tuple(distinct([*kept, *ledger.runs])),
        outdated=tuple(dict.fromkeys(outdated)),
        problems=problems,
        acceptances=acceptances,
    )


def hide_ledger(ledger: Ledger, report: Report, max_bytes: int = MAX_LEDGER_BYTES) -> str:
    """The ledger as a hidden line that fits. `report` says which cases matter most."""
    ledger = replace(ledger, runs=tuple(map(condense, ledger.runs)))
    ids = list(dict.fromkeys(row.id for row in worst_first(report.cases)))
    while len(line := hide(ledger)) > max_bytes:
        if not ids:
            return hide(Ledger(commit=ledger.commit, run_id=ledger.run_id, trimmed=True))
        ids = ids[: len(ids) // 2]
        ledger = replace(ledger, runs=_only(set(ids), ledger.runs), trimmed=True)
    return line


def _only(ids: set[str], runs: Sequence[Run]) -> tuple[Run, ...]:
    return tuple(
        replace(run, cases=tuple(case for case in run.cases if case.id in ids)) for run in runs
    )


def _can_join(old: Run, new: Run) -> bool:
    """Whether both are parts of one report, or attempts at one part that can be pooled."""
    is_repeat = (old.runner, old.target, old.shard) == (new.runner, new.target, new.shard)
    if is_repeat and (old.head.dirty or old.head.commit is None):
        return False
    bases = {run.base.commit for run in (old, new) if run.base}
    return old.head.commit == new.head.commit and len(bases) <= 1
