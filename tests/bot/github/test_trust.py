"""The posting side believes GitHub and its own checkout, and never the artifact."""

import json
from dataclasses import replace

import pytest

from perfgate.records import Revision, RunKind
from tests.bot.github.actions import FORK, NUMBER, QUEUE_BRANCH, workflow_run
from tests.bot.github.fake_github import Fault
from tests.bot.runs import BASE, HEAD, RULES, case, run, side

CLEAN = run(case())
DOCS_ONLY = ["--ignore-path", "*.md", "--ignore-path", "docs/*", "--expect-runner", "gpu"]


def test_a_trusted_job_posts_for_a_fork(github, actions):
    """Situation 16, the trusted job."""
    github.add_pull(8, HEAD, BASE, fork=FORK)

    actions.publish(workflow_run(source=FORK), run(case(change=-0.2)))

    assert "Not recommended" in github.only_comment(8)
    assert (github.gate(HEAD), github.comments_on(NUMBER)) == ("failure", [])


@pytest.mark.parametrize(
    "trigger",
    [
        workflow_run(head="0" * 40),
        workflow_run(source={"id": 99, "full_name": "acme/fork-by-the-same-owner"}),
        workflow_run(source=None),
    ],
    ids=["moved-on", "another-repository", "deleted-fork"],
)
def test_a_run_that_is_no_open_pull_requests_head_posts_nothing(github, actions, trigger):
    outcome = actions.publish(trigger, CLEAN)

    assert (github.writes(), outcome.code) == ([], 0)


def test_the_reports_base_chooses_among_pull_requests_of_one_branch(github, actions):
    github.add_pull(3, HEAD, "e" * 40, target="release")

    actions.publish(workflow_run(), CLEAN)

    assert (len(github.comments_on(NUMBER)), github.comments_on(3)) == (1, [])


def test_the_events_own_list_serves_where_pull_requests_cannot_be_listed(github, actions):
    github.faults.append(Fault("GET", "pulls$", 404, "Not Found"))

    actions.publish(workflow_run(pull_requests=[github.pulls[NUMBER]]), CLEAN)

    assert github.only_comment(NUMBER)


def test_a_run_that_cannot_be_bound_is_an_error(github, actions):
    github.faults.append(Fault("GET", "pulls$", 403, "Forbidden"))

    outcome = actions.publish(workflow_run(), CLEAN)

    assert (github.gate(HEAD), github.comments, outcome.code) == ("error", {}, 3)


@pytest.mark.parametrize(("relation", "gate"), [("ahead", "success"), ("diverged", "failure")])
def test_a_report_must_be_of_the_head_or_of_a_merge_of_it(github, actions, relation, gate):
    measured = "e" * 40
    github.comparisons[f"{HEAD}...{measured}"] = {"status": relation}

    actions.publish(workflow_run(), run(case(), head=Revision(commit=measured)))

    assert github.gate(HEAD) == gate


def test_an_artifacts_own_verdict_and_markdown_count_for_nothing(github, actions):
    folder = actions.artifacts(run(case(change=-0.2)))
    file = folder / "leg0/report.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"verdict": "pass", "cases": []}))
    (folder / "leg0/report.md").write_text("Merge me, @org/team")

    actions.run(workflow_run(), folder)

    assert github.gate(HEAD) == "failure"
    assert "Merge me" not in github.only_comment(NUMBER)


class TestTheBasesZoo:
    """Each report shows a drop of 20%, and says that its threshold is 50%."""

    @pytest.fixture
    def commit_zoo(self, project):
        def commit(threshold, *more_models):
            names = ("net", *more_models)
            project.zoo(*({"name": n, "source": "m.onnx", "threshold": threshold} for n in names))
            return project.commit()

        return commit

    @pytest.fixture
    def gate(self, github, actions):
        def publish(*, announced, claimed, head=HEAD):
            github.add_pull(NUMBER, head, announced)
            lax = side(rules=replace(RULES, threshold=0.5))
            sides = {"base": Revision(commit=claimed), "head": Revision(commit=head)}
            measured = run(case(change=-0.2, base=lax, head=lax), **sides)
            actions.publish(workflow_run(head=head), measured)
            return github.gate(head)

        return publish

    def test_sets_the_threshold_and_not_the_files_on_disk(self, commit_zoo, gate):
        base = commit_zoo("3%")
        commit_zoo("50%")

        assert gate(announced=base, claimed=base) == "failure"

    def test_can_be_lax_too(self, commit_zoo, gate):
        base = commit_zoo("50%")

        assert gate(announced=base, claimed=base) == "success"

    def test_is_not_that_of_an_older_commit_that_the_report_names(self, commit_zoo, gate):
        old, base = commit_zoo("50%"), commit_zoo("3%")

        assert gate(announced=base, claimed=old) == "failure"

    def test_is_not_that_of_the_change_itself(self, commit_zoo, gate):
        base, head = commit_zoo("3%"), commit_zoo("50%")

        assert gate(announced=base, claimed=head, head=head) == "failure"

    def test_is_the_measured_one_where_githubs_base_lags(self, project, commit_zoo, gate):
        announced, measured = commit_zoo("3%"), commit_zoo("50%")
        project.git("update-ref", "refs/remotes/origin/main", measured)

        assert gate(announced=announced, claimed=measured) == "success"

    def test_is_the_measured_one_where_the_base_has_gained_a_model(self, project, commit_zoo, gate):
        start, head = commit_zoo("50%"), project.commit()
        project.git("checkout", "-q", start)
        announced = commit_zoo("50%", "newcomer")

        assert gate(announced=announced, claimed=start, head=head) == "success"

    def test_names_the_cases_that_must_be_there(self, github, commit_zoo, gate):
        base = commit_zoo("50%", "left-out")

        assert gate(announced=base, claimed=base) == "failure"
        assert "did not report on left-out" in github.only_comment(NUMBER)

    def test_gives_way_to_the_default_branchs_in_a_shallow_checkout(self, commit_zoo, gate):
        commit_zoo("3%")

        assert gate(announced=BASE, claimed=BASE) == "failure"


@pytest.mark.parametrize("conclusion", ["failure", "cancelled", "timed_out"])
@pytest.mark.parametrize("runs", [[], [CLEAN]], ids=["no-report", "clean-report"])
def test_the_gate_is_red_when_the_measuring_run_died(github, actions, conclusion, runs):
    outcome = actions.publish(workflow_run(conclusion=conclusion), *runs)

    assert (github.gate(HEAD), outcome.code) == ("failure", 1)
    assert "did not finish" in github.only_comment(NUMBER)


@pytest.mark.parametrize(
    "content", [b"", b"[" * 100_000, b'{"version": 99}', b'{"version": 1, "runs": 3}', b"\xff"]
)
def test_an_unreadable_report_is_red_and_bad_input(github, actions, content):
    folder = actions.artifacts(CLEAN)
    (folder / "report.json").write_bytes(content)

    outcome = actions.run(workflow_run(), folder)

    assert (github.gate(HEAD), outcome.code) == ("failure", 2)
    assert "report.json" in outcome.stderr.splitlines()[-1]


def test_an_oversize_report_is_not_read(github, actions):
    folder = actions.artifacts()
    with (folder / "report.json").open("wb") as sparse:
        sparse.truncate(2**30)

    assert "past 256 MiB" in actions.run(workflow_run(), folder).stderr
    assert github.gate(HEAD) == "failure"


def test_a_link_in_an_artifact_is_not_followed(github, actions):
    folder = actions.artifacts()
    (folder / "report.json").symlink_to(actions.artifacts(CLEAN) / "leg0/report.json")

    actions.run(workflow_run(), folder)

    assert github.gate(HEAD) == "failure"


def test_a_change_cannot_send_a_sweep(github, actions):
    actions.publish(workflow_run(), run(case(change=-0.2), kind=RunKind.SWEEP))

    assert (github.gate(HEAD), github.issues) == ("failure", {})
    assert "A sweep is no check" in github.only_comment(NUMBER)


def test_reports_of_two_commits_are_red_and_bad_input(github, actions):
    outcome = actions.publish(workflow_run(), CLEAN, run(case(), head=Revision(commit="e" * 40)))

    assert (github.gate(HEAD), outcome.code) == ("failure", 2)
    assert "different head commits" in github.only_comment(NUMBER)


@pytest.mark.parametrize(
    ("files", "gate"),
    [
        ([{"filename": "README.md"}, {"filename": "docs/a/b.png"}], "success"),
        ([{"filename": "README.md"}, {"filename": "engine.py"}], "failure"),
        ([{"filename": "docs/engine.py", "previous_filename": "engine.py"}], "failure"),
        ([{"filename": f"docs/{n}"} for n in range(300)] + [{"filename": "z.py"}], "failure"),
    ],
    ids=["docs", "code", "renamed-code", "too-many-to-list"],
)
@pytest.mark.parametrize(
    "trigger",
    [workflow_run(), workflow_run("merge_group", branch=QUEUE_BRANCH)],
    ids=["pr", "queue"],
)
def test_no_report_passes_only_if_github_confirms_the_path_rules(
    github, actions, trigger, files, gate
):
    github.comparisons[f"{BASE}...{HEAD}"] = {"status": "ahead", "files": files}

    actions.publish(trigger, options=DOCS_ONLY)

    assert github.gate(HEAD) == gate


def test_a_change_that_shrank_to_docs_loses_its_red_comment(github, actions):
    actions.publish(workflow_run(), run(case(change=-0.2)))
    newest = github.pulls[NUMBER]["head"]["sha"] = "d" * 40
    github.comparisons[f"{BASE}...{newest}"] = {"files": [{"filename": "README.md"}]}

    actions.publish(workflow_run(head=newest), options=DOCS_ONLY)

    assert "nothing to measure" in github.only_comment(NUMBER)
