"""The real workflows and action under act, in another repository, with no network but loopback.

Other people's actions cannot be fetched there, so small stand-ins take their places.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.bot.github import actions as events
from tests.bot.github.actions import HOME, NUMBER
from tests.bot.github.fake_github import REPOSITORY, TOKEN
from tests.e2e.project import Project, prints, scripted, shell
from tests.integration.programs import ROOT, program

pytestmark = pytest.mark.integration

ACTION = "acme/perfgate/.github/actions/perfgate@v1"
STAND_INS = {
    "astral-sh/setup-uv": "uv --version",
    "actions/cache": "true",
    "actions/upload-artifact": 'mkdir "$ARTIFACTS/$name" && cp -r $path "$ARTIFACTS/$name"',
    "actions/download-artifact": 'mkdir -p "$path" && cp -r "$ARTIFACTS"/$pattern "$path"',
}
RUNNERS = [{"name": "small", "labels": ["ubuntu-latest"], "shards": 2}]
# It gives a rate only where no token is in its environment.
NOSY = f"env | grep -q {TOKEN[:12]} || {prints(1.0)}"


@pytest.fixture(autouse=True)
def closed_network():
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    if routes or "UV_CACHE_DIR" not in os.environ:
        pytest.fail("act must run in a closed network namespace; run `make test-integration`")


class Act:
    """`project` has perfgate's workflows, which name the action as another repository would."""

    def __init__(self, project, github, folder):
        self.project, self.github, self.folder = project, github, folder
        self.artifacts = folder / "artifacts"
        self.artifacts.mkdir()
        for file in ROOT.glob(".github/workflows/perfgate*.yml"):
            text = file.read_text().replace("./.github/actions/perfgate", ACTION)
            project.write(f".github/workflows/{file.name}", text)
        self.origin = Project(folder / "origin.git")
        self.origin.git("init", "-q", "--bare")
        project.git("remote", "add", "origin", str(self.origin.root))
        self.repositories = {"acme/perfgate@v1": self._copy_of_perfgate()} | self._stand_ins()

    def run(self, workflow, trigger, runners=RUNNERS):
        """The log of a run that must succeed."""
        event = self.folder / "event.json"
        event.write_text(json.dumps({"repository": HOME} | trigger.payload))
        variables = {
            "GITHUB_API_URL": self.github.url,
            "GITHUB_SERVER_URL": self.github.url.removesuffix("/api/v3"),
            "GITHUB_REPOSITORY": REPOSITORY,
            "ARTIFACTS": self.artifacts,
            "UV_OFFLINE": "1",
        }
        command = [
            *(program("act"), trigger.name, f"--workflows=.github/workflows/{workflow}.yml"),
            *(f"--eventpath={event}", "--platform=ubuntu-latest=-self-hosted"),
            *("--action-offline-mode", "--no-cache-server", "--container-daemon-socket=-"),
            *(f"--secret=GITHUB_TOKEN={TOKEN}", f"--var=PERFGATE_RUNNERS={json.dumps(runners)}"),
            *(f"--env={name}={value}" for name, value in variables.items()),
            *(f"--local-repository={name}={path}" for name, path in self.repositories.items()),
        ]
        own = {
            "ACT_DISABLE_VERSION_CHECK": "1",
            "DOCKER_HOST": f"unix://{self.folder}/no-docker.sock",
            "XDG_CONFIG_HOME": str(self.folder / "config"),
            "XDG_CACHE_HOME": str(self.folder / "cache"),
        }
        done = subprocess.run(
            command, cwd=self.project.root, env=os.environ | own, capture_output=True, text=True
        )
        log = done.stdout + done.stderr
        assert done.returncode == 0, "\n".join(re.findall(r".*(?: \| |❌|Error).*", log))
        return log

    def publish(self, event, branch="topic"):
        head = self.project.git("rev-parse", branch)
        path = ".github/workflows/perfgate.yml"
        self.project.git("checkout", "-q", "main")
        self.run("perfgate-publish", events.workflow_run(event, head, branch=branch, path=path))
        shutil.rmtree(self.artifacts)
        self.artifacts.mkdir()
        return head

    def check_out_test_merge(self, base):
        head = self.project.commit()
        self.github.add_pull(NUMBER, head, base)
        self.project.git("checkout", "-q", "--detach", "main")
        self.project.git("merge", "-q", "--no-ff", "--no-edit", "topic")
        return events.pull_request(head, base)

    def _copy_of_perfgate(self):
        copy = self.folder / "perfgate"
        for name in (".github/actions", "bot", "engine"):
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("pyproject.toml", "constraints.txt", "README.md"):
            shutil.copy(ROOT / name, copy)
        return copy

    def _stand_ins(self):
        used = (ROOT / ".github/actions/perfgate/action.yml").read_text()
        inputs = {key: {"default": ""} for key in ("name", "path", "pattern")}
        env = {key: f"${{{{ inputs.{key} }}}}" for key in inputs}
        folders = {}
        for name, pin in re.findall(r"uses: (\S+)@([0-9a-f]{40})", used):
            step = {"shell": "bash", "run": STAND_INS[name], "env": env}
            action = {
                "name": name,
                "inputs": inputs,
                "runs": {"using": "composite", "steps": [step]},
            }
            folder = folders[f"{name}@{pin}"] = self.folder / name
            Project(folder).write("action.yml", json.dumps(action))
        return folders


@pytest.fixture
def act(github, tmp_path, scratch):
    project = Project(tmp_path / "repository")
    project.git("init", "-q", "-b", "main")
    project.zoo(scripted("net", 1.0), shell("nosy", NOSY))
    return Act(project, github, tmp_path)


def test_a_slow_pull_request_is_measured_in_shards_posted_and_accepted(act, github):
    base = act.project.branch("topic")
    act.project.zoo(scripted("net", 2.0), shell("nosy", NOSY))

    log = act.run("perfgate", act.check_out_test_merge(base))
    assert github.traffic == []
    assert "Not recommended to merge" in log
    assert sorted(each.name for each in act.artifacts.iterdir()) == [
        "perfgate-small-1-2",
        "perfgate-small-2-2",
    ]

    head = act.publish("pull_request")
    assert "`net-b1-fp32` is 50.0% slower." in github.only_comment(NUMBER)
    assert github.gate(head) == "failure"

    github.permissions["ada"] = "write"
    accept = events.issue_comment(f"/perfgate accept {head} $(exit 1)")
    accept.payload["issue"]["pull_request"] = {"url": "any"}
    act.run("perfgate-commands", accept)
    assert github.gate(head) == "success"


def test_a_change_to_docs_is_not_measured_and_passes(act, github):
    base = act.project.branch("topic")
    act.project.write("docs/guide.md", "Words.")
    trigger = act.check_out_test_merge(base)
    head = github.pulls[NUMBER]["head"]["sha"]
    github.comparisons[f"{base}...{head}"] = {"files": [{"filename": "docs/guide.md"}]}

    act.run("perfgate", trigger)
    assert list(act.artifacts.iterdir()) == []

    act.publish("pull_request")
    assert (github.gate(head), github.comments) == ("success", {})


def test_a_refresh_is_pinned_and_the_next_sweep_reports_the_drift(act, github):
    one_job = [{"name": "small", "labels": ["ubuntu-latest"]}]
    act.project.commit()
    refresh = events.workflow_dispatch()
    refresh.payload["inputs"] = {"command": "refresh"}
    act.run("perfgate-baseline", refresh, one_job)
    act.publish("workflow_dispatch", "main")
    assert "pins/" in act.origin.git("ls-tree", "-r", "perfgate-data")

    act.project.git("fetch", "-q", "origin")
    refresh.payload["inputs"] = {"command": "show"}
    assert "net-b1-fp32" in act.run("perfgate-baseline", refresh)

    act.project.zoo(scripted("net", 1.2), shell("nosy", NOSY))
    act.project.commit()
    act.run("perfgate-sweep", events.schedule())
    assert "net-b1-fp32" in (act.artifacts / "dashboard/site/index.html").read_text()
    act.publish("schedule", "main")
    (issue,) = github.issues.values()
    assert "`net-b1-fp32` on `small`, slower" in issue["body"]
