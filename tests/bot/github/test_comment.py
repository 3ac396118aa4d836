"""One comment and one gate for a pull request, whatever the server does."""

import random
import re

import pytest

from perfgate.records import Failure, Revision
from tests.bot.github.actions import NUMBER, as_html, pull_request
from tests.bot.github.fake_github import ACTIONS, Fault
from tests.bot.runs import HEAD, case, run, side

MARKER = "<!-- perfgate -->"
CLEAN = run(case())
SLOW = run(case(change=-0.2))
DOUBTFUL = run(case(), case("gone", head=None))
HOSTILE = "a|b @org/team #1 <img> $x$"


@pytest.mark.parametrize(
    ("measured", "headline", "conclusion", "code"),
    [
        (CLEAN, "✅ OK to merge", "success", 0),
        (DOUBTFUL, "⚠️ Check results before merging", "success", 0),
        (SLOW, "🔴 Not recommended to merge", "failure", 1),
    ],
)
def test_a_verdict_reaches_comment_gate_summary_and_exit_code(
    github, actions, measured, headline, conclusion, code
):
    outcome = actions.publish(pull_request(), measured)

    assert github.only_comment(NUMBER).startswith(f"{MARKER}\n## {headline}\n")
    assert (github.gate(HEAD), outcome.code) == (conclusion, code)
    assert github.status(HEAD)["context"] == "perfgate"
    assert github.status(HEAD)["description"].startswith(headline.partition(" ")[2])
    assert headline in actions.summary
    assert headline in outcome.stdout


def test_a_persons_token_knows_its_own_comment(github, actions):
    github.login = "ada"

    for measured in (SLOW, run(case(), runner="Xeon")):
        actions.publish(pull_request(), measured)

    assert github.gate(HEAD) == "failure"
    assert "Xeon" in github.only_comment(NUMBER)


def test_a_status_survives_a_long_name_with_emoji(github, actions):
    github.login = "ada"

    actions.publish(pull_request(), run(case("🐢" + "slow" * 60, -0.2)))

    assert github.gate(HEAD) == "failure"


def test_five_pushes_and_a_late_old_run_leave_one_short_comment_on_the_newest(github, actions):
    """Situation 19."""
    commits = [str(digit) * 40 for digit in range(1, 6)]
    for commit in commits:
        github.pulls[NUMBER]["head"]["sha"] = commit
        actions.publish(pull_request(commit), run(case(), head=Revision(commit=commit)))
    newest = github.only_comment(NUMBER)

    late = run(case(change=-0.2), head=Revision(commit=commits[1]))
    actions.publish(pull_request(commits[1]), late)

    assert github.only_comment(NUMBER) == newest
    assert "5555555" in newest
    assert len(newest) < 2500
    assert sum(path.endswith("/comments") for _, path in github.writes()) == 1
    assert github.gate(commits[-1]) == "success"


def test_a_push_that_lands_while_publishing_keeps_the_old_verdict_out(github, actions):
    def push(exchange):
        if "comments" in exchange.path:
            github.pulls[NUMBER]["head"]["sha"] = "5" * 40

    github.before_request = push

    actions.publish(pull_request(), CLEAN)

    assert github.comments == {}


@pytest.mark.parametrize(
    "fault",
    [
        {"status": 502, "after_effect": True},
        {"status": None, "after_effect": True},
        {"status": 502},
        {"status": 403, "message": "You have exceeded a secondary rate limit."},
        {"status": 429, "headers": {"Retry-After": "3"}},
    ],
    ids=["502-after", "dropped-after", "502-before", "403-limit", "429-limit"],
)
def test_a_fault_in_each_request_neither_doubles_nor_loses_a_verdict(github, actions, fault):
    for path in ("comments", "statuses", "pulls"):
        github.faults += [Fault(verb, path, **fault) for verb in ("GET", "POST", "PATCH")]

    actions.publish(pull_request(), CLEAN)
    assert "OK to merge" in github.only_comment(NUMBER)
    assert github.gate(HEAD) == "success"

    actions.publish(pull_request(), run(case(change=-0.2), runner="another"))
    assert "Not recommended" in github.only_comment(NUMBER)
    assert github.gate(HEAD) == "failure"
    assert sum(sent.verb == "DELETE" for sent in github.traffic) == 0


def test_a_status_that_took_effect_is_not_sent_again(github, actions):
    github.faults.append(Fault("POST", "statuses", 502, after_effect=True))

    actions.publish(pull_request(), SLOW)

    assert [status["state"] for _, status in github.statuses] == ["pending", "pending", "failure"]


def test_a_comment_deleted_just_before_the_edit_is_made_anew(github, actions):
    actions.publish(pull_request(), CLEAN)
    github.before_request = lambda sent: sent.verb == "PATCH" and github.comments.clear()

    actions.publish(pull_request(), run(case(change=-0.2), runner="another"))

    assert "Not recommended" in github.only_comment(NUMBER)


def test_our_comment_is_found_behind_250_others(github, actions):
    for index in range(250):
        github.add_comment(NUMBER, f"comment {index}", "ada" if index else None)

    actions.publish(pull_request(), CLEAN)
    actions.publish(pull_request(), run(case(change=-0.2), runner="another"))

    assert "Not recommended" in github.only_comment(NUMBER)
    assert sum(path.endswith("/comments") for _, path in github.writes()) == 1


@pytest.mark.parametrize("author", ["eve", "other-app[bot]"])
def test_a_copy_of_our_comment_by_another_author_is_neither_edited_nor_believed(
    github, actions, author
):
    actions.publish(pull_request(), run(case(change=-0.2), runner="forged"))
    (forged,) = github.comments.values()
    forged["user"]["login"], body = author, forged["body"]
    github.statuses.clear()

    actions.publish(pull_request(), CLEAN)

    assert forged["body"] == body
    assert "OK to merge" in github.only_comment(NUMBER)


def test_an_app_is_told_which_comment_is_its_own(github, actions):
    github.login = "acme-ci[bot]"

    for _ in range(2):
        actions.publish(pull_request(), CLEAN, options=["--author", github.login])

    assert github.only_comment(NUMBER)


def test_an_app_that_was_not_told_removes_its_duplicate(github, actions):
    github.login = "acme-ci[bot]"

    for _ in range(2):
        outcome = actions.publish(pull_request(), CLEAN)

    assert github.only_comment(NUMBER)
    assert "posts as acme-ci[bot]; pass that as --author" in outcome.stderr


def test_two_jobs_that_comment_at_once_leave_one_comment(github, actions):
    def race(sent):
        if sent.verb == "POST" and sent.path.endswith("/comments"):
            github.add_comment(NUMBER, f"{MARKER}\nthe other job's", ACTIONS)

    github.before_request = race

    actions.publish(pull_request(), SLOW)

    assert "Not recommended" in github.only_comment(NUMBER)


@pytest.mark.parametrize(("measured", "code"), [(CLEAN, 0), (SLOW, 1)])
def test_with_a_forks_read_only_token_verdict_and_summary_stand(github, actions, measured, code):
    """Situation 16, the fork's own job."""
    github.read_only = True

    outcome = actions.publish(pull_request(), measured)

    assert outcome.code == code
    assert "to merge" in actions.summary
    assert "statuses: write" in outcome.stderr
    assert len(github.writes()) == 2  # status and comment: neither is tried twice


@pytest.mark.parametrize("verb", ["GET", "POST"])
def test_the_gate_is_set_when_comments_are_out_of_order(github, actions, verb):
    github.faults.append(Fault(verb, "comments", 500, times=99))

    outcome = actions.publish(pull_request(), SLOW)

    assert (github.gate(HEAD), github.comments, outcome.code) == ("failure", {}, 3)
    assert "comments got 500" in outcome.stderr


def test_a_server_that_takes_nothing_is_exit_3_and_the_summary_stands(github, actions):
    github.faults += [Fault(verb, "", 503, times=99) for verb in ("GET", "POST")]

    outcome = actions.publish(pull_request(), CLEAN)

    assert outcome.code == 3
    assert outcome.stderr.splitlines()[-1].startswith("perfgate: could not set the gate")
    assert "OK to merge" in actions.summary


def test_a_server_with_only_comments_and_statuses_is_enough(github, actions):
    for path in ("pulls", "check-runs", "compare"):
        github.faults += [Fault(verb, path, 404, "Not Found", times=99) for verb in ("GET", "POST")]

    outcome = actions.publish(pull_request(), SLOW)

    assert (github.gate(HEAD), outcome.code) == ("failure", 1)
    assert github.only_comment(NUMBER)
    assert "could not check that 4ead4ea is still the newest" in outcome.stderr


@pytest.mark.integration
def test_a_huge_report_fits_with_its_worst_row_first_and_a_link(github, actions):
    """Situation 18."""
    names = random.Random(0)
    cases = [case(f"{'模型' * 20}{names.getrandbits(256):x}", -0.1) for _ in range(1200)]

    actions.publish(pull_request(), run(*cases, case("worst", -0.6)))

    body = github.comments_on(NUMBER)[0]["body"]
    assert len(actions.summary.encode()) > 330_000
    assert len(body.encode()) <= 65_535
    assert "worst" in next(line for line in body.splitlines() if "slower |" in line)
    assert re.search(r"\[the full report\]\(http://\S+/actions/runs/500\)", body)
    assert github.gate(HEAD) == "failure"


def test_names_and_logs_stay_text(github, actions):
    """Situation 20."""
    log = "```\n::error::boom\n##[error]boom\n<img src=x>\n<!-- perfgate:state:1 AAAA -->"
    broken = case(HOSTILE, head=side(failure=Failure(cause="::error::boom ##[error]x", log=log)))
    measured = run(broken, case("fine"), runner=HOSTILE)

    posted = actions.publish(pull_request(), measured)
    previewed = actions.publish(pull_request(), measured, options=["--dry-run"])

    html = as_html(github.only_comment(NUMBER))
    prose = re.sub(r"<code.*?</code>", "", html, flags=re.DOTALL)
    assert "a|b @org/team #1 &lt;img&gt; $x$" in html
    assert not re.search(r"@org|#1\b|<img|\$x\$|::error", prose)
    printed = posted.stdout + posted.stderr + previewed.stdout
    assert "boom" in printed
    assert not re.search(r"^\s*::|##\[", printed, re.MULTILINE)
