"""The fields that perfgate reads from GitHub's answers and events; all others are skipped."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

# Hashes end up in URLs and git's arguments, so nothing else may pass for one.
Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{7,64}$")]
Text = Annotated[str, BeforeValidator(lambda text: text or "")]


class Payload(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class User(Payload):
    login: str


class HostedRepository(Payload):
    id: int | None = None
    full_name: Text = ""
    default_branch: Text = ""


class BranchTip(Payload):
    sha: Sha
    ref: Text = ""
    repo: HostedRepository | None = None  # None once a fork is deleted


class PullRequest(Payload):
    number: int
    head: BranchTip
    base: BranchTip | None = None
    state: str = "open"
    mergeable: bool | None = None  # None in lists, and until GitHub has tried

    @property
    def base_branch(self) -> str:
        return self.base.ref if self.base else ""


class Comment(Payload):
    id: int
    body: Text = ""
    user: User | None = None
    created_at: datetime | None = None


class Issue(Payload):
    number: int
    state: str = "open"
    body: Text = ""
    user: User | None = None
    pull_request: Payload | None = None  # set where the issue is a pull request


class CheckRun(Payload):
    external_id: Text = ""
    completed_at: datetime | None = None


class Status(Payload):
    id: int = 0
    context: Text = ""
    description: Text = ""
    target_url: Text = ""
    created_at: datetime | None = None


class Permission(Payload):
    permission: str


class ChangedFile(Payload):
    filename: str
    previous_filename: Text = ""


class ListedCommit(Payload):
    sha: Sha


class CommitRange(Payload):
    status: Text = ""
    commits: tuple[ListedCommit, ...] = ()
    files: tuple[ChangedFile, ...] | None = None


class MergeGroup(Payload):
    head_sha: Sha
    head_ref: str
    base_sha: Sha


class WorkflowRun(Payload):
    id: int
    run_attempt: int = 1
    event: str
    status: str = "completed"
    conclusion: Text = ""
    html_url: Text = ""
    head_sha: Sha
    head_branch: Text = ""
    head_repository: HostedRepository | None = None
    pull_requests: tuple[PullRequest, ...] = ()


class Event(Payload):
    """The payload of any event. Which fields are set depends on the event's name."""

    action: Text = ""
    repository: HostedRepository = HostedRepository()
    ref: Text = ""
    after: Text = ""
    pull_request: PullRequest | None = None
    merge_group: MergeGroup | None = None
    workflow_run: WorkflowRun | None = None
    issue: Issue | None = None
    comment: Comment | None = None
