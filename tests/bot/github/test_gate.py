"""The gate of a commit: never an older green, and the worst of its open pull requests."""

import pytest

from perfgate.records import Revision, RunState
from tests.bot.github.actions import FORK, NUMBER, issue_comment, pull_request, push, workflow_run
from tests.bot.github.fake_github import Fault
from tests.bot.runs import BASE, HEAD, case, run
from tests.e2e.project import Project

CLEAN = run(case())
OTHER_BASE = Revision(commit="b" * 40)


def started(**fields):
    return workflow_run(status="in_progress", conclusion=None, **fields)


@pytest.mark.parametrize(
    ("verb", "path"),
    [
        ("GET", "pulls$"),
        ("GET", "pulls/"),
        ("GET", "statuses"),
        ("GET", "comments"),
        ("PATCH", "comments"),
        ("GET", "compare"),
    ],
)
def test_an_outage_is_exit_3_and_leaves_no_older_green(github, actions, verb, path):
    merge = Revision(commit="e" * 40)
    actions.publish(workflow_run(), run(case(), head=merge))
    again = run(case(), head=merge, minutes=5)
    github.faults.append(Fault(verb, path, 502, times=99))

    outcome = actions.publish(workflow_run(run_attempt=2), again)
    assert outcome.code == 3
    assert github.gate(HEAD) in ("pending", "error")

    github.faults.clear()
    actions.publish(workflow_run(id=600, conclusion="skipped"))
    assert github.gate(HEAD) != "success"

    assert actions.publish(workflow_run(run_attempt=2), again).code == 0
    assert github.gate(HEAD) == "success"


def test_where_no_status_can_be_written_the_runs_start_has_taken_the_green_away(github, actions):
    actions.publish(workflow_run(), CLEAN)
    comment = github.only_comment(NUMBER)
    actions.publish(started(run_attempt=2))
    github.faults.append(Fault("POST", "statuses", 502, times=99))

    outcome = actions.publish(workflow_run(run_attempt=2), run(case(change=-0.2), minutes=5))

    assert (outcome.code, github.gate(HEAD)) == (3, "pending")
    assert github.only_comment(NUMBER) == comment
    assert "Not recommended" in actions.summary


def test_a_token_that_may_comment_but_not_set_the_gate_is_exit_3(github, actions):
    github.faults.append(Fault("POST", "statuses", 403, "Resource not accessible"))

    outcome = actions.publish(pull_request(), CLEAN)

    assert (outcome.code, "statuses: write" in outcome.stderr) == (3, True)
    assert github.only_comment(NUMBER)


def test_news_of_a_start_that_comes_after_the_result_changes_nothing(github, actions):
    actions.publish(workflow_run(), CLEAN)

    assert actions.publish(started()).code == 0

    assert github.gate(HEAD) == "success"


def test_news_that_a_skipped_run_has_started_changes_nothing(github, actions):
    actions.publish(workflow_run(), CLEAN)
    github.runs[501] = workflow_run(id=501, conclusion="skipped").payload["workflow_run"]

    actions.publish(started(id=501))

    assert github.gate(HEAD) == "success"


@pytest.mark.parametrize(("event", "branch"), [("pull_request", "topic"), ("push", "main")])
def test_an_older_green_that_is_published_late_does_not_undo_a_run_that_died(
    github, actions, event, branch
):
    died = workflow_run(event, branch=branch, id=501, conclusion="failure")
    actions.publish(died, run(case(), minutes=5))

    actions.publish(workflow_run(event, branch=branch), CLEAN)

    assert github.gate(HEAD) == "failure"


@pytest.mark.parametrize("later", [{"id": 501}, {"run_attempt": 2}])
def test_a_whole_run_makes_up_for_one_that_was_cancelled_halfway(github, actions, later):
    half = run(case(pairs=()), state=RunState.INTERRUPTED)
    actions.publish(workflow_run(conclusion="cancelled"), half)
    assert github.gate(HEAD) == "failure"

    actions.publish(workflow_run(**later), run(case(), minutes=5))

    assert github.gate(HEAD) == "success"


def test_a_mistake_in_the_bases_settings_is_named_by_the_gate(github, actions, project):
    project.write(".github/perfgate.yml", "runers: []")
    github.add_pull(NUMBER, HEAD, project.commit())

    outcome = actions.publish(workflow_run(), CLEAN, options=["--planned"])

    assert (outcome.code, github.gate(HEAD)) == (2, "error")
    assert "perfgate.yml:1: unknown key 'runers'" in github.status(HEAD)["description"]


def test_a_forks_commit_is_fetched_to_see_what_its_merge_changes(
    github, actions, project, tmp_path
):
    """The fork's docs sit on a change that main has since taken in by a squash."""
    start = project.branch("topic")
    for path in ("x.txt", "notes.md"):
        project.write(path, "Words.")
        head = project.commit()
    project.git("checkout", "-q", "main")
    project.write("x.txt", "Words.")
    project.commit("Squashed")
    project.git("update-ref", f"refs/pull/{NUMBER}/head", head)
    project.git("branch", "-D", "topic")
    project.git("config", "uploadpack.allowFilter", "true")
    clone = actions.project = Project(tmp_path / "clone")
    clone.git("clone", "-q", "--filter=blob:none", project.root.as_uri(), ".")
    github.add_pull(NUMBER, head, start, fork=FORK)

    actions.publish(workflow_run(head=head, source=FORK), options=["--planned"])

    assert github.status(head)["description"] == "OK to merge: nothing to measure"


def test_an_older_run_that_ends_green_does_not_stand_for_one_under_way(github, actions):
    actions.publish(started(id=501))

    actions.publish(workflow_run(id=500), CLEAN)
    assert github.gate(HEAD) == "pending"

    actions.publish(workflow_run(id=501), run(case(), minutes=5))
    assert github.gate(HEAD) == "success"


@pytest.mark.parametrize("change", [0.0, -0.2])
def test_a_new_title_writes_nothing(github, actions, change):
    actions.publish(workflow_run(), run(case(change=change)))
    github.traffic.clear()

    outcome = actions.publish(workflow_run(id=501, conclusion="skipped"))

    assert (outcome.code, github.writes()) == (0, [])


class TestTwoPullRequestsWithOneHead:
    """The change is slower than main, the base of 7, and not than the base of 8."""

    RED = (workflow_run(), run(case(change=-0.2)))
    GREEN = (workflow_run(id=501), run(case(), base=OTHER_BASE))

    @pytest.fixture(autouse=True)
    def second(self, github):
        return github.add_pull(8, HEAD, OTHER_BASE.commit, target="release")

    @pytest.mark.parametrize("order", [(RED, GREEN), (GREEN, RED)])
    def test_the_worst_verdict_holds(self, github, actions, order):
        for each in order:
            actions.publish(*each)

        assert github.gate(HEAD) == "failure"
        assert github.status(HEAD)["description"].startswith("Pull request 7: Not recommended")
        assert "OK to merge" in github.only_comment(8)

    def test_it_holds_from_another_branch_too(self, github, actions, second):
        second["head"]["ref"] = "copy"
        actions.publish(*self.RED)

        actions.publish(workflow_run(id=501, branch="copy"), self.GREEN[1])

        assert github.gate(HEAD) == "failure"

    @pytest.mark.parametrize(("mergeable", "gate"), [(True, "pending"), (False, "success")])
    def test_green_waits_for_both_unless_one_conflicts(self, github, actions, mergeable, gate):
        github.pulls[NUMBER]["mergeable"] = mergeable

        actions.publish(*self.GREEN)

        assert github.gate(HEAD) == gate

    def test_closing_the_red_one_frees_the_other(self, github, actions):
        for each in (self.RED, self.GREEN):
            actions.publish(*each)
        github.pulls[NUMBER]["state"] = "closed"

        actions.publish(workflow_run(id=502, conclusion="skipped"))

        assert github.gate(HEAD) == "success"

    def test_an_acceptance_in_one_does_not_cover_the_other(self, github, actions):
        github.permissions["ada"] = "write"
        actions.publish(*self.RED)
        actions.publish(workflow_run(id=501), run(case(change=-0.2), base=OTHER_BASE))

        gates = []
        for number in (NUMBER, 8):
            actions.run(issue_comment(f"/perfgate accept {HEAD} fine", number=number))
            gates.append(github.gate(HEAD))

        assert gates == ["failure", "success"]

    def test_a_run_that_died_is_laid_to_the_one_without_a_result(self, github, actions):
        actions.publish(workflow_run(), CLEAN)

        actions.publish(workflow_run(id=501, conclusion="failure"))

        assert "OK to merge" in github.only_comment(NUMBER)
        assert "did not finish" in github.only_comment(8)


def test_a_push_of_the_same_commit_does_not_overwrite_a_pull_requests_red(github, actions):
    actions.publish(workflow_run(), run(case(change=-0.2)))

    outcome = actions.publish(push(), CLEAN)

    assert (outcome.code, github.gate(HEAD)) == (0, "failure")


class TestAChangedBase:
    @pytest.fixture
    def moved(self, github, actions, project):
        """A pull request that was green on top of `lower`, and now goes to main."""
        main, lower, head = (project.commit(name) for name in ("main", "lower", "head"))
        for name, commit in (("main", main), ("lower", lower)):
            project.git("update-ref", f"refs/remotes/origin/{name}", commit)

        def measured(base, change):
            sides = {"base": Revision(commit=base), "head": Revision(commit=head)}
            return run(case(change=change), **sides)

        github.add_pull(NUMBER, head, lower, target="lower")
        actions.publish(workflow_run(head=head), measured(lower, 0.0))
        assert github.gate(head) == "success"
        github.add_pull(NUMBER, head, main)
        return head, measured(lower, 0.0), measured(main, -0.2)

    def test_takes_the_green_away_until_its_own_result_comes(self, github, actions, moved):
        head, _, new = moved

        actions.publish(started(head=head, id=501))
        assert github.gate(head) == "pending"

        actions.publish(workflow_run(head=head, id=501), new)
        assert github.gate(head) == "failure"
        assert "Pooled" not in github.only_comment(NUMBER)

    def test_takes_it_away_while_a_forks_run_awaits_approval(self, github, actions, moved):
        head, _, new = moved

        actions.publish(workflow_run(head=head, id=501, conclusion="action_required"))
        assert github.gate(head) == "pending"

        actions.publish(workflow_run(head=head, id=501), new)
        assert github.gate(head) == "failure"

    def test_is_not_passed_by_a_run_against_the_old_one(self, github, actions, moved):
        head, old, _ = moved

        actions.publish(workflow_run(head=head, id=501), old)

        assert github.gate(head) == "failure"
        assert "not this pull request's base" in github.only_comment(NUMBER)

    def test_keeps_its_result_when_the_old_run_is_repeated(self, github, actions, moved):
        head, old, new = moved
        actions.publish(workflow_run(head=head, id=501), new)
        comment = github.only_comment(NUMBER)

        actions.publish(workflow_run(head=head, run_attempt=2), old)

        assert (github.gate(head), github.only_comment(NUMBER)) == ("failure", comment)


@pytest.mark.parametrize(
    ("fields", "gate"),
    [
        ({}, "success"),
        ({"suite": None}, "failure"),
        ({"target": "cpu"}, "failure"),
        ({"zoo": "models.yaml"}, "failure"),
        ({"patterns": ("net",)}, "failure"),
    ],
)
def test_a_runner_must_run_what_the_base_lists(github, actions, project, fields, gate):
    listed = "runners: [{name: h200, labels: gpu, zoo: big.yaml, suite: pr}]"
    project.write(".github/perfgate.yml", listed)
    base = project.commit()
    project.write(".github/perfgate.yml", "runners: [ubuntu-latest]")
    project.commit()
    github.add_pull(NUMBER, HEAD, base)
    asked = {"runner": "h200", "zoo": "big.yaml", "suite": "pr", "base": Revision(commit=base)}

    actions.publish(workflow_run(), run(case(), **asked | fields), options=["--planned"])

    assert github.gate(HEAD) == gate
    missed = "did not run all of suite pr of big.yaml on target cuda"
    assert (missed in github.only_comment(NUMBER)) == (gate == "failure")


def test_a_branch_without_settings_takes_the_default_branchs(github, actions, project):
    release = project.commit()
    project.write(".github/perfgate.yml", "runners: [{name: h200, labels: gpu}]")
    project.git("update-ref", "refs/remotes/origin/main", project.commit())
    github.add_pull(NUMBER, HEAD, release, target="release")

    actions.publish(workflow_run(), run(case(), base=Revision(commit=BASE)), options=["--planned"])

    assert "Runner h200 did not report" in github.only_comment(NUMBER)
