"""Looks up the recent stored rates of the cases that need a look, for the report's trend."""

from perfgate.errors import PerfgateError
from perfgate.jobs.job import Job
from perfgate.jobs.past import Past
from perfgate.judge import governing_rules
from perfgate.judge.rows import judge_row
from perfgate.records import CaseRun, Run, SpeedStatus, Verdict
from perfgate.render.trends import TREND_COMMITS


def recall_trends(job: Job, past: Past) -> None:
    """A clean run never opens the store, and one that is out of reach costs only the trends."""
    try:
        for recorder in job.recorders:
            if _needs_a_look(recorder.record, job.heading):
                rates = past.recent_rates(recorder.record, TREND_COMMITS)
                recorder.recall_rates(rates)
    except PerfgateError as error:
        job.note(f"Recent rates were not looked up: {error.message}.")


def _needs_a_look(case: CaseRun, run: Run) -> bool:
    row = judge_row(
        case, governing_rules(case), run, runner=run.runner, total_cases=run.total_cases
    )
    is_flagged = row.verdict is not Verdict.PASS or row.speed.status is SpeedStatus.FASTER
    return is_flagged and row.speed.rate_head is not None
