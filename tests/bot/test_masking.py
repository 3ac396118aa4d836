"""Secrets in text, and their way from a failing command to a report, a store and a comment."""

import base64

import pytest

from perfgate.masking import Secrets
from tests.e2e.fixtures import folder, project, scratch
from tests.e2e.project import shell

__all__ = ["folder", "project", "scratch"]

VALUE = "wJalr/K7MDENG+bPxRfiCYz"
SECRET_NAMES = """
    MODEL_API_KEY AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID HF_TOKEN TOKEN_FOR_CI PGPASSWORD DB_PASS
    MYSQL_PWD npm_config__authToken APIKEY AZURE_CONNECTION_STRING SENTRY_DSN KEY2
"""


@pytest.mark.parametrize("name", SECRET_NAMES.split())
def test_the_value_of_a_variable_named_like_a_secret_is_masked(name):
    assert Secrets({name: VALUE}).mask(f"bad login {VALUE}!") == "bad login ***!"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PATH", "/usr/local/bin"),
        ("PWD", "/home/me/project"),
        ("SSH_AUTH_SOCK", "/tmp/agent.1234"),
        ("SIGNING_KEY_FILE", "/home/me/signing"),
        ("MAX_TOKENS", "4096"),
        ("USE_AUTH", "true"),
        ("GIT_AUTHOR_NAME", "some body"),
    ],
)
def test_other_variables_stay_readable(name, value):
    assert Secrets({name: value}).mask(f"{name}={value}") == f"{name}={value}"


@pytest.mark.parametrize(
    ("value", "text", "masked"),
    [
        (VALUE, f"{VALUE[9:]} was cut", "*** was cut"),
        (VALUE, f"cut at '{VALUE[:10]}'", "cut at '***'"),
        (VALUE, "sent wJalr%2FK7MDENG%2BbPxRfiCYz", "sent ***"),
        (VALUE, f"sent {base64.b64encode(VALUE.encode()).decode()}", "sent ***"),
        ("MIIEvQIBADAN\nBgkqhkiG9w0B\n", "got MIIEvQIBADAN BgkqhkiG9w0B.", "got *** ***."),
        ("hunter2", "hunter2 is wrong, hunter22 unknown", "*** is wrong, hunter22 unknown"),
    ],
)
def test_a_secret_is_masked_also_in_pieces_and_encoded(value, text, masked):
    assert Secrets({"A_SECRET": value}).mask(text) == masked


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("pip -i https://me:p@ss@host.test/a@b", "pip -i https://***@host.test/a@b"),
        (
            "GET 'https://host.test/m.onnx?sv=1&sig=abc' 403",
            "GET 'https://host.test/m.onnx?***' 403",
        ),
        ("printed 'from https://me:cut/sho'", "printed 'from https://me:***'"),
        (
            "no answer at /m.onnx?v=1&access_token=abcdef",
            "no answer at /m.onnx?v=1&access_token=***",
        ),
        ("http://127.0.0.1:8080/m.onnx", "http://127.0.0.1:8080/m.onnx"),
        ("> Authorization: Basic bWU6cGFzc3dvcmQ=", "> Authorization: Basic ***"),
        ("+ export DB_PASSWORD='a b c d'", "+ export DB_PASSWORD=***"),
        ("+ tool --fast --api-key abcdef --batch 1024", "+ tool --fast --api-key *** --batch 1024"),
        ("hf://owner/name@main/m.onnx", "hf://owner/name@main/m.onnx"),
    ],
)
def test_credentials_that_no_variable_holds_are_told_by_their_place(text, masked):
    assert Secrets({}).mask(text) == masked


def test_the_password_in_a_variables_url_is_masked_on_its_own():
    secrets = Secrets({"PIP_INDEX_URL": "https://me:open%20sesame@host.test/simple"})

    assert secrets.mask("401 for open sesame at host.test") == "401 for *** at host.test"


def test_no_secret_reaches_a_report_a_store_a_comment_or_the_terminal(project, monkeypatch):
    monkeypatch.setenv("MODEL_API_KEY", VALUE)
    monkeypatch.setenv("CACHE_KEY", "linux-transformer")
    tell = 'echo "denied $MODEL_API_KEY $OWN_PASSWORD"'
    project.zoo(
        shell("transformer", f"{tell}; exit 1"),
        shell("garbled", tell),
        shell("unbuilt", "true", setup=[["sh", "-c", f"{tell}; exit 1"]]),
        defaults={"env": {"OWN_PASSWORD": "swordfish"}},
    )
    project.branch()

    checked = project.check()
    comment = project.perfgate("publish", "reports/latest", "--dry-run")
    swept = project.perfgate("sweep", "--target", "cpu")
    benched = project.perfgate("bench", "transformer", "--target", "cpu")

    assert all("denied *** ***" in row["speed"]["reason"] for row in checked.report["cases"])
    assert checked.row("transformer")["id"] == "transformer-b1-fp32"
    stored = [file.read_text() for file in project.root.glob(".perfgate/store/runs/**/*.json")]
    assert stored and "denied ***" in comment.stdout and "denied ***" in benched.stderr
    shown = str([checked, comment, swept, stored])
    assert VALUE[:8] not in shown + benched.stderr and "swordfish" not in shown
