"""The workflows that `perfgate init` writes, step by step under act, in another repository."""

import pytest

from tests.bot.github import actions as events
from tests.bot.github.actions import FORK, NUMBER
from tests.bot.github.fake_github import TOKEN, Fault
from tests.e2e.project import Project, prints, scripted, shell
from tests.integration.act import Act

pytestmark = pytest.mark.integration

# It gives a rate only where no token is in its environment.
NOSY = shell("nosy", f"env | grep -q {TOKEN[:12]} || {prints(1.0)}")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return tmp_path_factory.mktemp("installed")


@pytest.fixture
def act(github, tmp_path, scratch, installed):
    project = Project(tmp_path / "repository")
    project.git("init", "-q", "-b", "main")
    project.zoo(scripted("net", 1.0), NOSY)
    return Act(project, github, tmp_path, installed)


def slow_down(act):
    act.project.zoo(scripted("net", 2.0), NOSY)
    return act.project.commit()


def stack_on_a_slowdown(act):
    """`topic` is harmless, and sits on `lower`, which halves the rate of main."""
    act.project.branch("lower")
    slow_down(act)
    act.project.git("checkout", "-q", "-b", "topic")
    act.project.write("x.txt", "x")
    return act.project.commit()


def test_a_slow_pull_request_is_measured_in_shards_posted_and_accepted(act, github):
    act.list_runners({"name": "small", "shards": 2})
    act.project.branch("topic")
    slow_down(act)

    log = act.measure()
    assert github.traffic == []
    assert "Not recommended to merge" in log
    assert len(list(act.artifacts.glob("perfgate-small-[12]-2-*"))) == 2

    head = act.publish()
    assert "`net-b1-fp32` is 50.0% slower." in github.only_comment(NUMBER)
    assert github.gate(head) == "failure"

    act.comment(f"/perfgate accept {head} $(exit 1)")
    assert github.gate(head) == "success"


@pytest.mark.parametrize(("latency_ms", "gate"), [(1.0, "success"), (2.0, "failure")])
def test_a_fork_is_held_to_the_runners_zoos_and_suite_of_the_base(act, github, latency_ms, gate):
    def write_zoos(big_ms):
        small = scripted("small", 1.0, suites=["quick", "full"])
        act.project.zoo(small, default_suite="quick")
        big = scripted("big", big_ms, suites=["full"])
        act.project.zoo(small, big, default_suite="quick", path="more/zoo.yaml")

    act.list_runners({"name": "bench", "suite": "full", "zoo": ["models.yaml", "more/zoo.yaml"]})
    write_zoos(1.0)
    act.project.branch("topic")
    act.list_runners({"name": "lax"}, ignore_paths="*")
    write_zoos(latency_ms)
    act.project.commit()

    act.measure(fork=FORK)
    head = act.publish(source=FORK)

    assert github.gate(head) == gate
    assert "big-b1-fp32" in github.only_comment(NUMBER)
    assert "did not" not in github.only_comment(NUMBER)


def test_a_strict_gate_is_red_for_a_model_that_was_removed(act, github):
    workflow = act.project.root / ".github/workflows/perfgate-publish.yml"
    step = "          command: publish\n"
    workflow.write_text(workflow.read_text().replace(step, f"{step}          strict: true\n"))
    act.project.branch("topic")
    act.project.zoo(NOSY)
    act.project.commit()

    act.measure()

    assert github.gate(act.publish()) == "failure"
    assert "This gate is strict" in github.only_comment(NUMBER)


def test_docs_on_a_stack_whose_lower_part_was_squashed_are_not_measured_and_pass(act, github):
    act.project.branch("topic")
    for path in ("x.txt", "docs/guide.md"):
        act.project.write(path, "Words.")
        act.project.commit()
    act.project.git("checkout", "-q", "main")
    act.project.write("x.txt", "Words.")
    act.project.commit("The lower pull request, squashed")

    act.measure()
    assert list(act.artifacts.iterdir()) == []

    assert (github.gate(act.publish()), github.comments) == ("success", {})


def test_a_file_under_docs_that_the_zoo_names_is_measured(act, github):
    act.project.zoo(shell("net", "cat docs/rate.md"))
    act.project.write("docs/rate.md", '{"latency_ms": 1}')
    act.project.branch("topic")
    act.project.write("docs/rate.md", '{"latency_ms": 2}')
    act.project.commit()

    act.measure()

    assert github.gate(act.publish()) == "failure"
    assert "50.0% slower" in github.only_comment(NUMBER)


def test_the_gate_of_two_pull_requests_is_the_worse_one_until_that_closes(act, github):
    head = stack_on_a_slowdown(act)
    for number, target in ((NUMBER, "main"), (8, "lower")):
        act.measure(target, number=number)
        assert github.gate(act.publish()) == "failure"
    assert "OK to merge" in github.only_comment(8)

    act.measure(action="closed")
    assert list(act.artifacts.iterdir()) == []
    github.pulls[NUMBER]["state"] = "closed"
    act.publish(conclusion="skipped")

    assert github.gate(head) == "success"


def test_a_changed_base_is_measured_again_and_a_changed_title_is_not(act, github):
    head = stack_on_a_slowdown(act)
    act.measure("lower")
    assert github.gate(act.publish()) == "success"

    act.measure("lower", action="edited", changes={"title": {"from": "Old"}})
    assert list(act.artifacts.iterdir()) == []

    act.measure("main", action="edited", changes={"base": {"ref": {"from": "lower"}}})
    act.publish(status="in_progress", conclusion=None)
    assert github.gate(head) == "pending"
    assert github.gate(act.publish()) == "failure"


def test_an_outage_fails_the_job_and_a_re_run_is_published_without_an_event(act, github):
    act.project.branch("topic")
    act.project.write("x.txt", "x")
    head = act.project.commit()
    act.measure()
    assert github.gate(act.publish()) == "success"

    act.publish(status="in_progress", conclusion=None, run_attempt=2)
    github.faults.append(Fault("POST", "statuses", 502, times=99))
    act.publish(run_attempt=2, succeeds=False)
    assert ("exit status 3" in act.log, github.gate(head)) == (True, "pending")

    github.faults.clear()
    first = act.run_id
    act.measure()
    github.runs[first] = events.workflow_run(head=head, id=first, run_attempt=3).payload[
        "workflow_run"
    ]
    act.comment("/perfgate rerun")
    assert (github.reruns, github.gate(head)) == ([first], "success")


def test_a_refresh_is_pinned_a_sweep_reports_the_drift_and_a_retired_runner_leaves(act, github):
    act.list_runners({"name": "small"})
    act.project.commit()
    refresh = events.workflow_dispatch()
    refresh.payload["inputs"] = {"command": "refresh"}
    act.start("perfgate-baseline", refresh)
    act.publish("workflow_dispatch", "main")
    assert "pins/" in act.origin.git("ls-tree", "-r", "perfgate-data")

    act.project.git("fetch", "-q", "origin")
    refresh.payload["inputs"] = {"command": "show"}
    assert "net-b1-fp32" in act.start("perfgate-baseline", refresh)

    act.project.zoo(scripted("net", 1.2), NOSY)
    act.project.commit()
    act.start("perfgate-sweep", events.schedule())
    assert "net-b1-fp32" in (act.artifacts / "dashboard/site/index.html").read_text()
    act.publish("schedule", "main")
    (issue,) = github.issues.values()
    assert "`net-b1-fp32` on `small`, slower" in issue["body"]

    act.list_runners({"name": "successor"})
    act.project.commit()
    act.start("perfgate-sweep", events.schedule())
    act.publish("schedule", "main")
    assert issue["state"] == "closed"
