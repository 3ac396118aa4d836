"""Publishes a sweep: one issue holds what is failing, and gets a comment only when that changes."""

import hashlib
import logging
from collections.abc import Collection
from dataclasses import replace
from http import HTTPStatus

from perfgate.errors import RunError
from perfgate.github.client import Client, GitHubError
from perfgate.github.comment import add_comment, marker_of, own_comments
from perfgate.github.hidden import hide, reveal
from perfgate.github.messages import fill, fit
from perfgate.github.payloads import Issue
from perfgate.github.submission import Submission
from perfgate.judge import SweepChanges, sweep_changes
from perfgate.records import Report, SweepState

MARKER = "<!-- perfgate:sweep -->"
TITLE = "perfgate: the sweep found failures"
# Every sweep edits the issue, so it is among the 1,000 most recently updated.
SEARCHED_PAGES = 10
# With these, the lists and the state leave room for the report, whatever the names are.
MAX_LIST_BYTES = 20_000
MAX_STATE_BYTES = 30_000
MAX_LISTED_FINDINGS = 50

_NEWS_MARKER = "<!-- perfgate:sweep:"
_FIXES = {
    HTTPStatus.FORBIDDEN: "; give the token `issues: write`",
    HTTPStatus.GONE: "; switch the repository's issues on",
}

log = logging.getLogger(__name__)


def publish_sweep(
    client: Client, submission: Submission, report: Report, runners: Collection[str]
) -> None:
    """`runners` are all that still sweep, or empty where that is not known."""
    try:
        _track(client, submission, report, runners)
    except GitHubError as error:
        fix = next((fix for status, fix in _FIXES.items() if status == error.status), "")
        raise RunError(f"could not update the tracking issue: {error}{fix}") from None


def issue_body(
    submission: Submission, report: Report, changes: SweepChanges, *, is_first: bool
) -> str:
    swept_at = max((run.started_at for run in report.runs), default=None)
    intro = _fill("sweep_issue.md.j2", submission, changes, is_first=is_first, swept_at=swept_at)
    state = _hide_state(changes.state)
    return fit(report, submission.url, before=f"{MARKER}\n{intro}", after=f"\n{state}")


def _track(
    client: Client, submission: Submission, report: Report, runners: Collection[str]
) -> None:
    issue = _find_issue(client)
    previous = reveal(SweepState, issue.body) if issue else None
    changes = sweep_changes(previous or _state_before_any_issue(report), report, runners)
    body = issue_body(submission, report, changes, is_first=issue is None)
    if issue is None:
        if changes.new:
            fields = {"title": TITLE, "body": body}
            issue = client.create(Issue, "issues", fields, find=lambda: _find_issue(client))
            log.info("opened issue %d", issue.number)
        return
    # The news goes first: if this job dies in between, the next one finds the same news to tell.
    if changes.new or changes.recovered or changes.retired:
        _tell(client, issue, submission, changes)
    # An issue that someone closed over known failures stays closed until there is a new one.
    state = "closed" if not changes.state.findings else "open" if changes.new else issue.state
    client.send("PATCH", f"issues/{issue.number}", {"body": body, "state": state})
    log.info("updated issue %d, which is %s", issue.number, state)


def _find_issue(client: Client) -> Issue | None:
    """The oldest, since any workflow can open a copy under our account."""
    query = {"state": "all", "sort": "updated"}
    return min(
        (
            issue
            for issue in client.each(Issue, "issues", query, max_pages=SEARCHED_PAGES)
            if not issue.pull_request
            and issue.body.startswith(MARKER)
            and client.is_own(issue.user)
        ),
        key=lambda issue: issue.number,
        default=None,
    )


def _state_before_any_issue(report: Report) -> SweepState:
    """Nothing was failing, and only the store knows at which commit."""
    commits = (run.last_sweep.commit for run in report.runs if run.last_sweep)
    return SweepState(commit=next(commits, None))


def _tell(client: Client, issue: Issue, submission: Submission, changes: SweepChanges) -> None:
    text = _fill("sweep_changes.md.j2", submission, changes)
    body = f"{_NEWS_MARKER}{hashlib.sha256(text.encode()).hexdigest()[:16]} -->\n{text}"
    told = own_comments(client, issue.number, _NEWS_MARKER)
    if not told or marker_of(told[-1].body) != marker_of(body):
        add_comment(client, issue.number, body)


def _fill(template: str, submission: Submission, changes: SweepChanges, **values: object) -> str:
    values |= {"changes": changes, "home": submission.job.home, "url": submission.url}
    values["commit"] = changes.state.commit or submission.origin.commit
    most = MAX_LISTED_FINDINGS
    while len((text := fill(template, most=most, **values)).encode()) > MAX_LIST_BYTES and most:
        most //= 2
    return text


def _hide_state(state: SweepState) -> str:
    """Give up the reasons first. Findings that still do not fit are announced again next time."""
    if len(line := hide(state)) <= MAX_STATE_BYTES:
        return line
    findings = tuple(replace(finding, reason="") for finding in state.findings)
    while len(line := hide(replace(state, findings=findings))) > MAX_STATE_BYTES:
        findings = findings[: len(findings) // 2]
    return line
