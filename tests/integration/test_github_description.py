"""perfgate and its fake server, against GitHub's own API description and example events."""

import json
import os
from pathlib import Path

import pytest
from openapi_schema_validator import OAS30Validator

from perfgate.github.hidden import hide
from perfgate.github.ledger import Ledger
from perfgate.records import Revision, RunKind, Shard
from tests.bot.github import actions as events
from tests.bot.github.actions import NUMBER, RUN_ID, Trigger
from tests.bot.github.fake_github import ROUTES, Fault
from tests.bot.runs import BASE, HEAD, case, checked, run, side

pytestmark = pytest.mark.integration


def read_published(name):
    if not (folder := os.environ.get("PERFGATE_GITHUB_SPEC")):
        pytest.fail("Octokit's files are missing; run `make test-integration`")
    return json.loads(Path(folder, name).read_bytes())


@pytest.fixture(scope="module")
def description():
    return read_published("api.github.com.json")


@pytest.fixture(scope="module")
def example():
    """Gives the first example of an event, such as `pull_request.opened`."""
    examples = {event["name"]: event["examples"] for event in read_published("index.json")}

    def find(kind):
        name, _, action = kind.partition(".")
        return next(
            each
            for each in examples[name]
            if each.get("action", "") == action and "refs/tags" not in each.get("ref", "")
        )

    return find


def use_every_endpoint(github, actions):
    github.permissions["ada"] = "write"
    unsealed = f"<!-- perfgate -->\n{hide(Ledger(commit=HEAD))}"
    for index in range(101):
        github.add_comment(NUMBER, unsealed, github.login if index > 98 else "eve")
    github.comparisons[f"{BASE}...{HEAD}"] = {
        "status": "ahead",
        "commits": [{"sha": HEAD}],
        "files": [{"filename": "b.md", "previous_filename": "a.md"}],
    }
    actions.publish(events.workflow_run(), options=["--ignore-path", "*.md"])
    actions.publish(events.workflow_run(), run(case(change=-0.2)))
    for command in ("rerun", f"accept {HEAD} fine", "nonsense"):
        actions.run(events.issue_comment(f"/perfgate {command}"))
    github.runs[RUN_ID] = events.workflow_run().payload["workflow_run"]
    actions.publish(events.issue_comment("/perfgate rerun"), options=["--run", RUN_ID])
    github.pulls[NUMBER]["merge_commit_sha"] = HEAD
    github.login = "ada"
    github.faults.append(Fault("POST", "statuses", 502))
    actions.publish(events.push(), run(case(), shard=Shard(count=2)))
    for error in (0.5, 0.0):
        sweep = run(case(head=side(accuracy=checked(error))), kind=RunKind.SWEEP)
        actions.publish(events.schedule(), sweep)


def resolve(description, node):
    while "$ref" in node:
        *_, section, name = node["$ref"].split("/")
        node = description["components"][section][name]
    return node


def tightened(description, schema, *, partial):
    """The schema, refusing keys that it does not name. A `partial` value may leave any out."""
    schema = dict(resolve(description, schema))

    def tighten(inner):
        return tightened(description, inner, partial=partial)

    for part in schema.pop("allOf", ()):
        schema["properties"] = (
            schema.get("properties", {}) | resolve(description, part)["properties"]
        )
    if partial and "oneOf" in schema:
        schema["anyOf"] = [tighten(one) for one in schema.pop("oneOf")]
    if "items" in schema:
        schema["items"] = tighten(schema["items"])
    if "properties" in schema:
        schema["properties"] = {key: tighten(one) for key, one in schema["properties"].items()}
        schema["additionalProperties"] = False
    if partial:
        schema.pop("required", None)
    schema.pop("discriminator", None)  # it points at no schema, and `oneOf` says the same
    return schema


def mistakes(description, exchange):
    operation = description["paths"][exchange.template][exchange.verb.lower()]

    def check(value, holder, *, partial=False):
        schema = resolve(description, holder)["content"]["application/json"]["schema"]
        validator = OAS30Validator(description).evolve(
            schema=tightened(description, schema, partial=partial)
        )
        return [f"{error.json_path}: {error.message}" for error in validator.iter_errors(value)]

    parameters = [resolve(description, one) for one in operation.get("parameters", ())]
    allowed = {one["name"]: one["schema"] for one in parameters if one["in"] == "query"}
    found = [
        f"parameter {name}={value}"
        for name, value in exchange.query.items()
        if name not in allowed or value not in allowed[name].get("enum", [value])
    ]
    if exchange.body is not None:
        found += check(exchange.body, operation["requestBody"])
    if exchange.status < 300:
        response = operation["responses"][str(exchange.status)]
        if exchange.answer is not None:
            found += check(exchange.answer, response, partial=True)
    return [f"{exchange.verb} {exchange.template}: {one}" for one in found]


def test_all_traffic_matches_the_description(github, actions, description):
    use_every_endpoint(github, actions)

    served = [sent for sent in github.traffic if sent.status != 502]
    assert {(sent.verb, sent.template) for sent in served} == set(ROUTES)
    assert [one for sent in served for one in mistakes(description, sent)] == []


@pytest.mark.parametrize("change", [{"state": "neutral"}, {"colour": "red"}, {"context": 3}])
def test_a_wrong_request_would_be_noticed(github, actions, description, change):
    actions.publish(events.push(), run(case()))
    sent = next(sent for sent in github.traffic if sent.verb == "POST")
    sent.body = sent.body | change

    assert mistakes(description, sent)


@pytest.mark.parametrize(
    ("file", "commit", "is_commented", "is_recorded"),
    [
        ("pull_request.opened", "ec26c3e57ca3a959ca5aad62de7213c562f8c821", True, False),
        ("pull_request.synchronize", "ec26c3e57ca3a959ca5aad62de7213c562f8c821", True, False),
        ("merge_group.checks_requested", "2ffea6db159f6b6c47a24e778fb9ef40cf6b1c7d", False, False),
        ("workflow_run.completed", "5779607b49aab1200488439f02372c57b4f75444", False, False),
        ("push", HEAD, False, True),
        ("workflow_dispatch", HEAD, False, True),
    ],
)
def test_an_example_event_is_published(
    github, actions, folder, example, file, commit, is_commented, is_recorded
):
    payload = example(file)
    github.add_pull(2, commit, BASE, target="master")
    trigger = Trigger(file.partition(".")[0], payload, sha=HEAD)
    slow = run(case(change=-0.2), head=Revision(commit=commit))

    outcome = actions.publish(trigger, slow, options=["--store", "store"])

    assert (outcome.code, github.gate(commit)) == (1, "failure")
    assert len(github.comments_on(2)) == is_commented
    assert (folder.root / "store").exists() == is_recorded


def test_the_example_comment_is_no_command(github, actions, example):
    payload = example("issue_comment.created")

    assert (actions.run(Trigger("issue_comment", payload)).code, github.traffic) == (0, [])
