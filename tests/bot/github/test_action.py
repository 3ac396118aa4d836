"""The action's own scripts. tests/integration runs them inside the real workflows."""

import base64
import json
import os
import re
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from perfgate.judge import judge_runs
from perfgate.store import open_store
from tests.bot.runs import case, run
from tests.e2e.project import wait_until

ROOT = Path(__file__).parents[3]
ACTION = ROOT / ".github/actions/perfgate"


def read_outputs(file):
    found = re.findall(r"^(\w+)<<(\w+)\n(.*?)\n\2$", file.read_text(), re.MULTILINE | re.DOTALL)
    return {name: value for name, _, value in found}


@pytest.fixture
def plan(project, tmp_path):
    """Gives the outputs, or else the message that refused the inputs."""

    def run(event="schedule", payload=None, **inputs):
        (tmp_path / "event.json").write_text(json.dumps(payload or {}))
        variables = {
            "GITHUB_EVENT_NAME": event,
            "GITHUB_EVENT_PATH": str(tmp_path / "event.json"),
            "GITHUB_OUTPUT": str(tmp_path / "output"),
        }
        done = subprocess.run(
            [sys.executable, "-I", ACTION / "plan.py"],
            cwd=project.root,
            env=os.environ | variables | inputs,
            capture_output=True,
            text=True,
        )
        assert done.stderr == ""
        return done.stdout if done.returncode else read_outputs(tmp_path / "output")

    return run


def jobs(outputs):
    matrix = json.loads(outputs["matrix"])["include"]
    return [(job["name"], job["labels"], job["target"], job["shard"]) for job in matrix]


@pytest.mark.parametrize(
    ("runners", "expected"),
    [
        ("", [("cpu", ["ubuntu-latest"], "cpu", "1/1")]),
        ('["self-hosted", "gpu"]', [("cuda", ["self-hosted", "gpu"], "cuda", "1/1")]),
        (
            '[{"name": "h200", "labels": "big", "target": "cuda", "shards": 2}, {"labels": ["x"]}]',
            [
                ("h200", ["big"], "cuda", "1/2"),
                ("h200", ["big"], "cuda", "2/2"),
                ("cpu", ["x"], "cpu", "1/1"),
            ],
        ),
    ],
)
def test_runners_become_jobs(plan, runners, expected):
    outputs = plan(RUNNERS=runners)

    assert jobs(outputs) == expected


@pytest.mark.parametrize(
    ("inputs", "problem"),
    [
        ({"RUNNERS": "self-hosted"}, "write a list"),
        ({"ONLY_RUNNER": "gpu"}, "no runner is named 'gpu'; choose from cpu"),
        ({"STRICT": "on"}, "true or false"),
    ],
)
def test_unusable_inputs_are_refused_in_one_line(plan, inputs, problem):
    (line,) = plan(**inputs).splitlines()

    assert line.startswith("::error::")
    assert problem in line


@pytest.mark.parametrize(
    ("paths", "ignore_paths", "measure"),
    [
        (["README.md", "docs/a/b.png", "bot/notes.md"], "", "false"),
        (["README.md", "engine.py"], "", "true"),
        (["README.md"], "docs/*\r\n", "true"),
        (["docs/é b.png"], "site/*\r\ndocs/*\r\n", "false"),
        ([f"docs/{index}" for index in range(300)], "", "false"),
    ],
)
def test_only_ignored_paths_keep_a_change_off_the_runners(
    project, plan, paths, ignore_paths, measure
):
    project.commit()
    for path in paths:
        project.write(path, "new")
    project.commit()

    assert plan("pull_request", IGNORE_PATHS=ignore_paths)["measure"] == measure


@pytest.mark.integration
def test_each_event_has_its_base(project, plan):
    first, second, _ = (project.commit(str(index)) for index in range(3))

    def base(*event):
        return json.loads(plan(*event)["matrix"])["include"][0]["base"]

    assert base("pull_request") == second
    assert base("merge_group", {"merge_group": {"base_sha": first}}) == first
    assert base("push", {"before": first}) == first
    assert base("push", {"before": "0" * 40}) == second


def test_a_cancelled_job_passes_the_signal_on_and_resumes_commands(folder, tmp_path):
    # Stands in for a long measurement, which ends only when it is told to.
    script = "#!/bin/sh\ntrap 'touch stopped; exit 3' TERM\ntouch started\n"
    folder.write("bin/perfgate", f"{script}while :; do sleep 0.05; done\n").chmod(0o755)
    (folder.root / "bin/python").symlink_to(Path(sys.executable).resolve())
    variables = dict.fromkeys(("ZOO", "STORE", "KIND", "TARGET", "MODELS"), "") | {
        "BIN": "bin",
        "COMMAND": "check",
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_OUTPUT": os.devnull,
    }
    with subprocess.Popen(
        ["bash", ACTION / "measure.sh"],
        cwd=folder.root,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        text=True,
    ) as step:
        wait_until((folder.root / "started").exists)
        step.send_signal(signal.SIGTERM)
        stop, resume = step.communicate()[0].splitlines()

    assert (step.returncode, (folder.root / "stopped").exists()) == (3, True)
    assert resume == f"::{stop.removeprefix('::stop-commands::')}::"


def test_a_job_reads_the_fetched_data_branch_without_unpacking_it(project, tmp_path):
    project.commit()
    with open_store("git:data", project.root, os.environ) as store:
        store.record(judge_runs([run(case())]))
    project.git("update-ref", "refs/remotes/origin/data", "data")
    project.git("branch", "-D", "data")
    work = tmp_path / "work"
    work.mkdir()
    variables = {
        "BIN": str(Path(sys.executable).parent),
        "COMMAND": "dashboard",
        "ZOO": "models.yaml",
        "STORE": "git:data",
        "RUNNER_TEMP": str(work),
        "GITHUB_OUTPUT": str(tmp_path / "output"),
    }
    script = ["bash", ACTION / "measure.sh"]
    subprocess.run(script, cwd=project.root, env=os.environ | variables, check=True)

    site = Path((tmp_path / "output").read_text().strip().removeprefix("site="))
    assert "net-b1-fp32" in (site / "index.html").read_text()
    assert [file for file in work.rglob("*.json") if not file.is_relative_to(site)] == []


class PrivateLfs(BaseHTTPRequestHandler):
    """Git LFS's batch API, for a server whose one file needs the token."""

    content = b"the base's weights"

    def do_POST(self):
        objects = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["objects"]
        secret = base64.b64encode(b"x-access-token:secret").decode()
        download = {"download": {"href": f"http://{self.headers['Host']}/file"}}
        listed = json.dumps({"objects": [each | {"actions": download} for each in objects]})
        self.answer(
            200 if self.headers["Authorization"] == f"Basic {secret}" else 401, listed.encode()
        )

    def do_GET(self):
        self.answer(200, self.content)

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.git-lfs+json")
        self.end_headers()
        self.wfile.write(body)


@pytest.mark.integration
@pytest.mark.parametrize("is_own_server", [True, False])
def test_the_bases_lfs_files_are_fetched_with_a_token_for_its_server_alone(project, is_own_server):
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "*.bin")
    project.write("model.bin", PrivateLfs.content)
    base = project.commit()
    (stored,) = project.root.glob(".git/lfs/objects/*/*/*")
    stored.unlink()
    steps = YAML(typ="safe").load(ACTION / "action.yml")["runs"]["steps"]
    (step,) = (step for step in steps if step.get("id") == "lfs")

    with HTTPServer(("127.0.0.1", 0), PrivateLfs) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        project.git("remote", "add", "origin", f"{url}/acme/engine")
        home = url if is_own_server else "http://127.0.0.1:9"
        variables = step["env"] | {"BASE": base, "TOKEN": "secret", "GITHUB_SERVER_URL": home}
        printed = subprocess.check_output(
            ["bash", "-e", "-c", step["run"]], cwd=project.root, env=os.environ | variables
        )
        server.shutdown()

    assert (stored.exists(), b"::warning::" in printed) == (is_own_server, not is_own_server)
