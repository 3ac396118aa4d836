"""Runs the workflows that `perfgate init` writes under act, with no network but loopback.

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
from tests.bot.github.actions import HOME, NUMBER, RUN_ID
from tests.bot.github.fake_github import REPOSITORY, TOKEN
from tests.e2e.project import Project
from tests.integration.programs import ROOT, program

# The action's own commands install perfgate, but only for the first job: the rest link to that.
UV_ONCE = """#!/usr/bin/env bash
set -euo pipefail
own=$RUNNER_TEMP/perfgate-venv
exec 9>"$INSTALLED/lock" && flock 9
[[ -e $INSTALLED/done-$1 ]] || "$REAL_UV" "${@/"$own"/"$INSTALLED/venv"}"
touch "$INSTALLED/done-$1"
ln -sfn "$INSTALLED/venv" "$own"
"""

STAND_INS = {
    "astral-sh/setup-uv": 'echo "$INSTALLED/bin" >>"$GITHUB_PATH"',
    "actions/cache": "true",
    "actions/upload-artifact": 'mkdir "$ARTIFACTS/$name" && cp -r $path "$ARTIFACTS/$name"',
    "actions/download-artifact": 'mkdir -p "$path" && cp -r "$ARTIFACTS"/$pattern "$path"',
}


class Act:
    """`project` has perfgate's workflows, which name the action as another repository would.

    `installed` is a folder that all tests share.
    """

    def __init__(self, project, github, folder, installed):
        routes = Path("/proc/net/route").read_text().splitlines()[1:]
        if routes or "UV_CACHE_DIR" not in os.environ:
            pytest.fail("act must run in a closed network namespace; run `make test-integration`")
        self.project, self.github, self.folder = project, github, folder
        self.run_id, self.installed = RUN_ID, installed
        Project(installed).write("bin/uv", UV_ONCE)
        (installed / "bin/uv").chmod(0o755)
        self.artifacts = folder / "artifacts"
        self.artifacts.mkdir()
        project.perfgate("init", "--action", "acme/perfgate@v1")
        self.origin = Project(folder / "origin.git")
        self.origin.git("init", "-q", "--bare")
        project.git("remote", "add", "origin", str(self.origin.root))
        self.repositories = {"acme/perfgate@v1": self._copy_of_perfgate()} | self._stand_ins()

    def run(self, workflow, trigger, *, succeeds=True):
        """Gives the log. Like a fork's run, it gets no repository variables."""
        event = self.folder / "event.json"
        event.write_text(json.dumps({"repository": HOME} | trigger.payload))
        variables = {
            "GITHUB_API_URL": self.github.url,
            "GITHUB_SERVER_URL": self.github.url.removesuffix("/api/v3"),
            "GITHUB_REPOSITORY": REPOSITORY,
            "ARTIFACTS": self.artifacts,
            "INSTALLED": self.installed,
            "REAL_UV": shutil.which("uv"),
            "PYTHONDONTWRITEBYTECODE": "",
            "UV_OFFLINE": "1",
        }
        command = [
            *(program("act"), trigger.name, f"--workflows=.github/workflows/{workflow}.yml"),
            *(f"--eventpath={event}", "--platform=ubuntu-latest=-self-hosted"),
            *("--action-offline-mode", "--no-cache-server", "--container-daemon-socket=-"),
            f"--secret=GITHUB_TOKEN={TOKEN}",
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
        assert (done.returncode == 0) == succeeds, "\n".join(
            re.findall(r".*(?: \| |❌|Error).*", log)
        )
        return log

    def list_runners(self, *runners, **settings):
        listed = [{"labels": "ubuntu-latest"} | runner for runner in runners]
        self.project.write(".github/perfgate.yml", json.dumps({"runners": listed} | settings))

    def publish(self, event="pull_request", branch="topic", *, succeeds=True, **fields):
        """Tell perfgate-publish.yml of the last run. Gives the branch's head."""
        head = self.project.git("rev-parse", branch)
        self.project.git("checkout", "-q", "main")
        fields |= {"id": self.run_id, "path": ".github/workflows/perfgate.yml"}
        trigger = events.workflow_run(event, head, branch=branch, **fields)
        trigger.payload["action"] = fields.get("status", "completed")
        self.log = self.run("perfgate-publish", trigger, succeeds=succeeds)
        return head

    def measure(self, target="main", *, number=NUMBER, fork=None, **payload):
        """Run perfgate.yml on the test merge of `topic` into `target`. Gives the log."""
        head, base = self.project.git("rev-parse", "topic", target).split()
        for branch in ("main", target):
            self.project.git("update-ref", f"refs/remotes/origin/{branch}", branch)
        self.github.add_pull(number, head, base, fork=fork, target=target)
        self.project.git("checkout", "-q", "--detach", target)
        self.project.git("merge", "-q", "--no-ff", "--no-edit", "topic")
        trigger = events.pull_request(head, base, number=number)
        trigger.payload.update(payload)
        return self.start("perfgate", trigger)

    def start(self, workflow, trigger):
        """A new measuring run, which has no artifacts yet."""
        self.run_id += 1
        shutil.rmtree(self.artifacts)
        self.artifacts.mkdir()
        return self.run(workflow, trigger)

    def comment(self, text):
        self.project.git("checkout", "-q", "main")
        self.github.permissions["ada"] = "write"
        trigger = events.issue_comment(text)
        trigger.payload["issue"]["pull_request"] = {"url": "any"}
        self.run("perfgate-commands", trigger)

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
