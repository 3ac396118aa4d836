"""What a job was started for, read from its event and the `GITHUB_*` variables."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from perfgate.errors import UsageError
from perfgate.github.payloads import Event, HostedRepository, PullRequest, WorkflowRun
from perfgate.records.fields import first_mistake

_GITHUB = "https://github.com"
_GITHUB_API = "https://api.github.com"
# On the default branch, these events run only code that was merged.
_TRUSTED_EVENTS = ("push", "schedule", "workflow_dispatch")
# A run is `skipped` when all its jobs are: https://github.com/actions/github-script/issues/147
_NO_JOB_RAN = ("skipped", "action_required")
_QUEUE_BRANCH = re.compile(r"gh-readonly-queue/.+/pr-(?P<number>\d+)-(?P<base>[0-9a-f]{7,64})$")


@dataclass(frozen=True)
class PublishingJob:
    """The job that is publishing."""

    repository: str
    server_url: str
    api_url: str
    event_name: str
    event: Event
    commit: str
    ref: str
    run_id: int | None
    attempt: int
    summary_path: Path | None

    @property
    def home(self) -> str:
        """The repository's page."""
        return f"{self.server_url}/{self.repository}"

    @property
    def url(self) -> str | None:
        """The page of this job's run, which shows the job summary."""
        return f"{self.home}/actions/runs/{self.run_id}" if self.run_id else None


@dataclass(frozen=True, kw_only=True)
class Origin:
    """The workflow run that measured: this job's own, or the one that `workflow_run` announces.

    `commit` is where the gate belongs: for a pull request its head, not the test merge commit.
    `trusted` says that it ran the default branch's code, so its runs may enter the store.
    `relayed` is the announced run; its reports crossed over as an artifact and prove nothing.
    `is_running` says that it was announced at its start, so no report can be expected.
    """

    event_name: str
    commit: str
    run_id: int | None
    attempt: int
    trusted: bool = False
    base_commit: str | None = None
    pull_request: PullRequest | None = None
    queued_pull_request: int | None = None
    relayed: WorkflowRun | None = None
    is_running: bool = False

    @property
    def is_pull_request(self) -> bool:
        return self.event_name.startswith("pull_request")

    @property
    def is_change(self) -> bool:
        """Whether the code is yet to be merged."""
        return self.is_pull_request or self.event_name == "merge_group"

    @property
    def was_skipped(self) -> bool:
        """Whether no job ran, as after a new title, or while a fork's run awaits approval."""
        return self.relayed is not None and self.relayed.conclusion in _NO_JOB_RAN

    @property
    def bad_ending(self) -> str | None:
        """How the run ended, if that is known and was no success."""
        if self.relayed is None or self.relayed.conclusion == "success":
            return None
        return self.relayed.conclusion or "unknown"


def read_job(variables: Mapping[str, str]) -> PublishingJob:
    repository = variables.get("GITHUB_REPOSITORY", "")
    event_name = variables.get("GITHUB_EVENT_NAME", "")
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", repository) or not event_name:
        raise UsageError(
            "GITHUB_REPOSITORY (as OWNER/NAME) and GITHUB_EVENT_NAME must be set; "
            "run `perfgate publish` in a workflow, or preview it with --dry-run"
        )
    server_url, api_url = _addresses(variables)
    summary = variables.get("GITHUB_STEP_SUMMARY")
    return PublishingJob(
        repository=repository,
        server_url=server_url,
        api_url=api_url,
        event_name=event_name,
        event=_read_event(variables.get("GITHUB_EVENT_PATH")),
        commit=variables.get("GITHUB_SHA", ""),
        ref=variables.get("GITHUB_REF", ""),
        run_id=_number(variables.get("GITHUB_RUN_ID", "")),
        attempt=_number(variables.get("GITHUB_RUN_ATTEMPT", "")) or 1,
        summary_path=Path(summary) if summary else None,
    )


def find_origin(job: PublishingJob) -> Origin:
    event = job.event
    if job.event_name in ("pull_request", "merge_group", "workflow_run") and not getattr(
        event, job.event_name
    ):
        raise UsageError(f"the event has no `{job.event_name}`; check GITHUB_EVENT_PATH")
    if event.workflow_run:
        return relayed_origin(event.workflow_run, event.repository, event.action)
    pull, group = event.pull_request, event.merge_group
    commit = pull.head.sha if pull else group.head_sha if group else job.commit or event.after
    if not re.fullmatch(r"[0-9a-f]{7,64}", commit):
        raise UsageError("GITHUB_SHA is no commit hash; set it to the commit that was measured")
    default_ref = f"refs/heads/{event.repository.default_branch}"
    on_default_branch = job.event_name == "schedule" or (event.ref or job.ref) == default_ref
    queued = _QUEUE_BRANCH.search(group.head_ref) if group else None
    return Origin(
        event_name=job.event_name,
        commit=commit,
        run_id=job.run_id,
        attempt=job.attempt,
        trusted=job.event_name in _TRUSTED_EVENTS and on_default_branch,
        base_commit=group.base_sha if group else None,
        pull_request=pull,
        queued_pull_request=int(queued["number"]) if queued else None,
    )


def relayed_origin(run: WorkflowRun, repository: HostedRepository, action: str = "") -> Origin:
    """`action` is that of the event that announces the run, if one does."""
    # A fork's branch can have the default branch's name, so the name alone proves nothing.
    at_home = run.head_repository is not None and run.head_repository.id == repository.id
    on_default_branch = at_home and run.head_branch == repository.default_branch
    queued = _QUEUE_BRANCH.match(run.head_branch) if run.event == "merge_group" else None
    return Origin(
        event_name=run.event,
        commit=run.head_sha,
        run_id=run.id,
        attempt=run.run_attempt,
        trusted=run.event in _TRUSTED_EVENTS and on_default_branch,
        base_commit=queued["base"] if queued else None,
        queued_pull_request=int(queued["number"]) if queued else None,
        relayed=run,
        is_running=(action or run.status) != "completed",
    )


def _read_event(path: str | None) -> Event:
    if not path:
        return Event()
    try:
        return Event.model_validate_json(Path(path).read_bytes())
    except OSError as error:
        cause = error.strerror
    except ValidationError as error:
        cause = first_mistake(error)
    raise UsageError(f"cannot read the event in {path} ({cause}); check GITHUB_EVENT_PATH")


def _addresses(variables: Mapping[str, str]) -> tuple[str, str]:
    """The server's and its API's. Either gives the other, so no token strays to github.com."""
    server = variables.get("GITHUB_SERVER_URL", "").rstrip("/")
    api = variables.get("GITHUB_API_URL", "").rstrip("/")
    if not api:
        api = _GITHUB_API if server in ("", _GITHUB) else f"{server}/api/v3"
    if not server:
        server = _GITHUB if api == _GITHUB_API else re.sub(r"/api/v\d+$", "", api)
    return server, api


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() else None
