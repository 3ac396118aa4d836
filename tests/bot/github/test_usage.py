"""`perfgate publish` as a command: its arguments, its variables and its dry run."""

import pytest

from perfgate.records import RunKind
from tests.bot.github.actions import (
    NUMBER,
    Trigger,
    issue_comment,
    pull_request,
    push,
    schedule,
    workflow_run,
)
from tests.bot.runs import HEAD, case, checked, run, side
from tests.e2e.project import scripted

SLOW = run(case(change=-0.2))
WRONG_SWEEP = run(case(head=side(accuracy=checked(0.5))), kind=RunKind.SWEEP)


def test_what_check_wrote_is_published(github, actions, project):
    project.zoo(scripted("net", 1.0))
    base = project.branch()
    project.zoo(scripted("net", 2.0, threshold="90%"))
    head = project.commit()
    github.add_pull(NUMBER, head, base)
    project.check("--base", "main")

    outcome = actions.run(workflow_run(head=head), "reports/latest/report.json")

    assert (github.gate(head), outcome.code) == ("failure", 1)
    assert "`net-b1-fp32` is 50.0% slower" in github.only_comment(NUMBER)


def test_a_folder_may_hold_reports_under_any_name(github, actions):
    folder = actions.artifacts(run(case()))
    (folder / "leg0/report.json").rename(folder / "shard-1.json")

    assert actions.run(pull_request(), folder).code == 0


@pytest.mark.parametrize(
    ("trigger", "measured", "expected"),
    [
        (pull_request(), SLOW, f"failure\nComment on pull request {NUMBER}:\n\n<!-- perfgate -->"),
        (workflow_run(), SLOW, f"/perfgate accept {HEAD} REASON"),
        (push(), SLOW, f"Gate on {HEAD} in acme/engine: failure"),
        (schedule(), WRONG_SWEEP, "Tracking issue in acme/engine"),
        (issue_comment("/perfgate rerun"), SLOW, "Would answer ada: /perfgate rerun"),
    ],
)
def test_a_dry_run_prints_and_touches_nothing(github, actions, folder, trigger, measured, expected):
    actions.variables["GITHUB_TOKEN"] = ""

    outcome = actions.publish(trigger, measured, options=["--dry-run", "--store", "store"])

    assert expected in outcome.stdout
    assert (github.traffic, actions.summary, list(folder.root.iterdir())) == ([], "", [])


def test_outside_ci_only_a_dry_run_works(actions, folder):
    reports = actions.artifacts(SLOW)

    preview = folder.perfgate("publish", reports, "--dry-run")
    refused = folder.perfgate("publish", reports)

    assert (preview.code, refused.code) == (1, 2)
    assert "Not recommended to merge" in preview.stdout
    assert "--dry-run" in refused.stderr


@pytest.mark.parametrize(
    ("variables", "trigger", "expected"),
    [
        ({"GITHUB_TOKEN": ""}, pull_request(), "GITHUB_TOKEN is empty"),
        ({"GITHUB_API_URL": "localhost"}, pull_request(), "GITHUB_API_URL is no http(s) address"),
        ({"GITHUB_REPOSITORY": "acme"}, pull_request(), "GITHUB_REPOSITORY (as OWNER/NAME)"),
        ({"GITHUB_EVENT_PATH": "nowhere"}, pull_request(), "cannot read the event in nowhere"),
        ({}, Trigger("pull_request", {}), "the event has no `pull_request`"),
        ({}, pull_request("--upload-pack=x"), "pull_request.head.sha"),
        ({}, Trigger("push", {}, sha="main"), "GITHUB_SHA is no commit hash"),
    ],
)
def test_a_wrong_variable_is_one_line(github, actions, variables, trigger, expected):
    actions.variables |= variables

    outcome = actions.publish(trigger, SLOW)

    (line,) = outcome.stderr.splitlines()
    assert expected in line
    assert (outcome.code, github.traffic) == (2, [])


def test_without_an_api_address_the_servers_own_is_used(github, actions):
    actions.variables["GITHUB_API_URL"] = ""

    actions.publish(pull_request(), SLOW)

    assert github.gate(HEAD) == "failure"


def test_without_a_servers_address_links_lead_to_the_apis_server(github, actions):
    server = actions.variables.pop("GITHUB_SERVER_URL")

    actions.publish(pull_request(), SLOW)

    assert f"({server}/acme/engine/actions/runs/500)" in github.only_comment(NUMBER)


def test_a_missing_report_is_named_and_turns_the_gate_red(github, actions):
    outcome = actions.run(pull_request(), "nowhere.json")

    assert (outcome.code, github.gate(HEAD)) == (2, "failure")
    assert outcome.stderr.splitlines()[-1].startswith("perfgate: nowhere.json does not exist")


def test_a_read_only_token_on_the_posting_side_is_exit_3(github, actions):
    github.read_only = True

    outcome = actions.publish(workflow_run(), SLOW)

    assert outcome.code == 3
    assert "statuses: write" in outcome.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("event", "conclusion", "code", "gate"),
    [
        ("push", "success", 0, None),
        ("push", "failure", 1, "failure"),
        ("workflow_dispatch", "success", 0, None),
        ("workflow_dispatch", "failure", 3, None),
    ],
)
def test_a_run_of_the_default_branch_without_reports(
    github, actions, event, conclusion, code, gate
):
    trigger = workflow_run(event, branch="main", conclusion=conclusion)

    outcome = actions.publish(trigger, options=["--ignore-path", "*.md"])

    assert (outcome.code, github.gate(HEAD)) == (code, gate)
