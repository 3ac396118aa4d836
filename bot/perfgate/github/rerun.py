"""`/perfgate rerun`: starts the measuring run again, and waits for it.

What GITHUB_TOKEN does may start no workflow, so nothing else is sure to publish that attempt.
"""

import logging
from dataclasses import dataclass
from time import sleep

from perfgate.errors import RunError, UsageError
from perfgate.github.client import Client, GitHubError, RefusedError
from perfgate.github.events import PublishingJob
from perfgate.github.gate import announce_run
from perfgate.github.journal import StatusEntry, read_journal
from perfgate.github.ledger import Ledger
from perfgate.github.payloads import PullRequest, WorkflowRun
from perfgate.github.thread import read_thread

POLL_S = 30
# A hosted job is ended after six hours.
PATIENCE_S = 5.5 * 3600

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Rerun:
    pull: PullRequest
    run_id: int
    attempt: int


def start_rerun(client: Client, pull: PullRequest) -> Rerun:
    """A re-run keeps its commit and its read-only token, so a later push cannot slip into it."""
    last = _last_run(client, pull)
    if last is None:
        raise UsageError(f"there are no results for {pull.head.sha[:7]} yet; wait for them")
    if last.run_id is None:
        raise UsageError("no workflow run is known for this commit; push again")
    try:
        client.send("POST", f"actions/runs/{last.run_id}/rerun")
    except RefusedError as error:
        raise UsageError(f"GitHub refused the re-run: {error}") from None
    log.info("started run %d again", last.run_id)
    return Rerun(pull=pull, run_id=last.run_id, attempt=last.attempt + 1)


def await_rerun(client: Client, job: PublishingJob, rerun: Rerun) -> None:
    """Hold the gate back from green, and return once the new attempt has ended."""
    path, pull = f"actions/runs/{rerun.run_id}", rerun.pull
    announce_run(client, pull.head.sha, f"{job.home}/{path}", [pull], rerun.run_id, rerun.attempt)
    for _ in range(int(PATIENCE_S / POLL_S)):
        try:
            found = client.get(WorkflowRun, path)
        except RefusedError:
            raise
        except GitHubError as error:
            log.warning("could not ask about run %d: %s", rerun.run_id, error)
        else:
            if found.run_attempt >= rerun.attempt and found.status == "completed":
                return
        sleep(POLL_S)
    raise RunError(f"run {rerun.run_id} has not ended; check its runners, and ask for it again")


def _last_run(client: Client, pull: PullRequest) -> StatusEntry | Ledger | None:
    journal = read_journal(client, pull.head.sha)
    if result := journal.result_for(pull):
        return result
    ledger = read_thread(client, pull.number, journal).ledger
    return ledger if ledger and ledger.is_of(pull) else None
