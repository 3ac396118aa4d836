"""Plays GitHub Actions: builds events, and runs `perfgate publish` as a job would."""

import itertools
import json
import os
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import cmarkgfm
from cmarkgfm.cmark import Options

from perfgate.judge import judge_runs
from perfgate.records import to_json
from tests.bot.github.fake_github import REPOSITORY, REPOSITORY_ID, TOKEN
from tests.bot.runs import BASE, HEAD

HOME = {"id": REPOSITORY_ID, "full_name": REPOSITORY, "default_branch": "main"}
FORK = {"id": 99, "full_name": "eve/engine"}
NUMBER = 7
RUN_ID = 500
QUEUE_BRANCH = f"gh-readonly-queue/main/pr-{NUMBER}-{BASE}"


@dataclass(frozen=True)
class Trigger:
    name: str
    payload: dict
    sha: str = "0" * 40
    run_id: int = RUN_ID
    attempt: int = 1


def pull_request(head=HEAD, base=BASE, *, number=NUMBER, **job):
    pull = {"number": number, "head": {"sha": head}, "base": {"sha": base, "ref": "main"}}
    return Trigger("pull_request", {"action": "synchronize", "pull_request": pull}, **job)


def workflow_run(event="pull_request", head=HEAD, *, source=HOME, branch="topic", **fields):
    run = {
        "id": RUN_ID,
        "event": event,
        "conclusion": "success",
        "head_sha": head,
        "head_branch": branch,
        "head_repository": source,
        "pull_requests": [],
    }
    return Trigger("workflow_run", {"workflow_run": run | fields}, run_id=900)


def merge_group(head, base=BASE):
    group = {"head_sha": head, "base_sha": base, "head_ref": f"refs/heads/{QUEUE_BRANCH}"}
    return Trigger("merge_group", {"merge_group": group}, sha=head)


def push(head=HEAD, branch="main"):
    return Trigger("push", {"ref": f"refs/heads/{branch}", "after": head}, sha=head)


def schedule(head=HEAD):
    return Trigger("schedule", {"schedule": "37 2 * * *"}, sha=head)


def workflow_dispatch(head=HEAD, branch="main"):
    return Trigger("workflow_dispatch", {"ref": f"refs/heads/{branch}"}, sha=head)


def issue_comment(body, author="ada", *, number=NUMBER, comment_id=1, **fields):
    payload = {
        "action": "created",
        "issue": {"number": number, "pull_request": {}},
        "comment": {"id": comment_id, "body": body, "user": {"login": author}},
    }
    return Trigger("issue_comment", payload | fields, run_id=901)


class Actions:
    """Runs jobs in `project`. `summary` is the last job's."""

    def __init__(self, project, api_url, *, token=TOKEN, repository=REPOSITORY):
        self.project = project
        self.summary = ""
        self.variables = {
            "GITHUB_API_URL": api_url,
            "GITHUB_SERVER_URL": api_url.partition("/api/")[0],
            "GITHUB_REPOSITORY": repository,
            "GITHUB_TOKEN": token,
        }
        self._folders = (project.root.parent / f"job{n}" for n in itertools.count())

    def artifacts(self, *runs):
        """A folder as the download leaves it, with one report for each run."""
        folder = self._new_folder()
        for index, run in enumerate(runs):
            (folder / f"leg{index}").mkdir()
            (folder / f"leg{index}/report.json").write_bytes(to_json(judge_runs([run])))
        return folder

    def publish(self, trigger, *runs, options=()):
        return self.run(trigger, self.artifacts(*runs), *options)

    def run(self, trigger, *arguments):
        variables = self._job_variables(trigger)
        with mock.patch.dict(os.environ, variables):
            outcome = self.project.perfgate("publish", *arguments)
        self.summary = Path(variables["GITHUB_STEP_SUMMARY"]).read_text()
        printed = outcome.stdout + outcome.stderr + self.summary
        assert "unexpected" not in outcome.stderr, outcome.stderr
        assert (self.variables["GITHUB_TOKEN"] or TOKEN) not in printed
        return outcome

    def start(self, trigger, *runs):
        """A job that publishes in a process of its own."""
        environ = os.environ | self._job_variables(trigger)
        return self.project.spawn("publish", self.artifacts(*runs), env=environ)

    def _job_variables(self, trigger):
        folder = self._new_folder()
        (folder / "event.json").write_text(json.dumps({"repository": HOME} | trigger.payload))
        (folder / "summary.md").touch()
        return {
            "GITHUB_EVENT_NAME": trigger.name,
            "GITHUB_EVENT_PATH": str(folder / "event.json"),
            "GITHUB_STEP_SUMMARY": str(folder / "summary.md"),
            "GITHUB_SHA": trigger.sha,
            "GITHUB_RUN_ID": str(trigger.run_id),
            "GITHUB_RUN_ATTEMPT": str(trigger.attempt),
        } | self.variables

    def _new_folder(self):
        folder = next(self._folders)
        folder.mkdir()
        return folder


def as_html(markdown):
    """What GitHub's own parser makes of a body."""
    return cmarkgfm.github_flavored_markdown_to_html(markdown, Options.CMARK_OPT_UNSAFE)
