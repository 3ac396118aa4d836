"""report.md: golden files, and what GitHub's parser makes of it.

After an intended change, rewrite the golden files and reports/examples with
`python -m tests.bot.render.examples`.
"""

import re
from dataclasses import replace
from html.parser import HTMLParser

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from hypothesis import example, given
from hypothesis import strategies as st

from perfgate.judge import judge_runs
from perfgate.records import Environment, Failure, OutputError, Report, from_json
from perfgate.render import render_markdown, render_summary, write_report
from tests.bot.render import examples
from tests.bot.runs import acceptance_of, case, checked, run, side
from tests.fuzzing import seeded

OWN_TAGS = {"h2", "h3", "p", "a", "strong", "blockquote", "details", "summary", "pre", "code"}
OWN_TAGS |= {"table", "thead", "tbody", "tr", "th", "td"}
ODD_NAME = "a|b @org/team #1 <img> $x$"


class Page(HTMLParser):
    """Rendered markdown: its tags, its tables' rows, and its text inside and outside code."""

    def __init__(self, markdown):
        super().__init__()
        self.open, self.tags, self.rows, self.code, self.prose = [], set(), [], [], ""
        self.feed(cmarkgfm.github_flavored_markdown_to_html(markdown, Options.CMARK_OPT_UNSAFE))

    def handle_starttag(self, tag, attrs):
        self.open.append(tag)
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        if {"td", "th"} & set(self.open):
            self.rows[-1][-1] += data
        if "code" in self.open:
            self.code.append(data)
        else:
            self.prose += data


def everywhere(name):
    """A report with `name` in each place that users' text can reach."""
    (check,) = checked()
    wrong = side(accuracy=(replace(check, errors=(OutputError(name=name, l2=1),)),))
    crashed = side(failure=Failure(cause=name, log=f"{name}.\n```\n::error::boom"))
    slower = case(f"{name}3", -0.5)
    acceptance = replace(acceptance_of(slower), author=name, reason=name)
    cases = case(name, head=crashed), case(f"{name}2", head=wrong), slower
    machine = Environment(device=name, other_processes=(name,))
    runs = [
        run(*cases, notes=(name,), suite=name, patterns=(name,), zoo=name),
        run(case(), runner=name, target=name, environment=machine),
    ]
    return judge_runs(runs, acceptances=[acceptance], problems=[name, name])


@pytest.mark.parametrize("make", examples.EXAMPLES, ids=lambda make: make.__name__)
def test_reports_match_their_golden_files(make):
    golden = examples.GOLDEN / f"{make.__name__}.md"
    assert render_markdown(make()) == golden.read_text(encoding="utf-8")


@pytest.mark.parametrize("folder", examples.REAL, ids=lambda folder: folder.name)
def test_each_real_example_is_what_its_stored_report_renders_as(folder):
    shown = (folder / "report.md").read_text(encoding="utf-8")
    assert render_markdown(examples.stored_in(folder)) == shown


def test_the_summary_matches_its_golden_file():
    golden = examples.GOLDEN / "red.txt"
    assert render_summary(examples.red()) + "\n" == golden.read_text(encoding="utf-8")


def test_only_rows_that_need_a_look_are_unfolded():
    unfolded = render_markdown(examples.red()).partition("<details>")[0]
    assert "minilm" in unfolded
    assert "resnet50" not in unfolded


def test_a_cause_that_rows_share_is_shown_once():
    markdown = render_markdown(examples.unchecked())
    assert markdown.count("does not match") == markdown.count("pthread_setaffinity_np") == 1
    assert markdown.index("does not match") < markdown.index("[64 times]")
    assert "\x1b" not in markdown


def test_different_causes_stay_apart():
    causes = ("exit status 1", "exit status 2")
    cases = [case(f"m{i}", head=side(failure=Failure(cause=c))) for i, c in enumerate(causes)]
    assert all(cause in render_markdown(judge_runs([run(*cases)])) for cause in causes)


def test_a_name_and_a_log_stay_text():
    page = Page(render_markdown(everywhere(ODD_NAME)))
    assert [f"{ODD_NAME}-b1-fp32", "1", "—", "—", "—", "—", "✅", "❌ error"] in page.rows
    assert any("```\n::error::boom" in block for block in page.code)
    assert "::error::" not in page.prose


PIECES = ["`", "``", "|", "\\", "\n", "\r", " ", "a", "1.", "*", "_", "~~", "$", "@x", "#1", "&lt;"]
PIECES += ["<b>", "</details>", "<!--", "[x](y)", "www.a.io", "GH-1", ":x:", "# ", "- ", "\x1b[1m"]


@seeded(120)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join))
@example(ODD_NAME)
@example("a\\|b")
@example("`" * 80 + "<b>@x")
@example("\n" + "`" * 255 + "\n<b>@x")
def test_no_text_becomes_markup_a_mention_or_a_link(name):
    page = Page(render_markdown(everywhere(name)))
    assert page.tags <= OWN_TAGS - {"a"}
    assert not page.open
    assert not re.search(r"[@#$<`|]|:x:|GH-1", page.prose)
    assert sum(row[-1] == "❌ error" for row in page.rows) == 2


@pytest.fixture(scope="module")
def huge():
    cases = [case(f"model{index}", -0.05 - index / 5000) for index in range(1500)]
    return judge_runs([run(case("clean"), *cases, case("wrong", head=side(accuracy=checked(1))))])


@pytest.mark.parametrize("limit", [65_000, 3000])
def test_a_huge_report_fits_with_its_worst_rows(huge, limit):
    markdown = render_markdown(huge, max_bytes=limit, full_report_url="http://127.0.0.1/run (1)")
    assert 0.85 * limit < len(markdown.encode()) <= limit
    page = Page(markdown)
    names = [row[0] for row in page.rows[1:]]
    assert names[:3] == ["wrong-b1-fp32", "model1499-b1-fp32", "model1498-b1-fp32"]
    assert f"did not fit: {1501 - len(names):,} 🔴 slower." in markdown
    assert "[the full report](http://127.0.0.1/run%20%281%29)" in markdown
    assert not page.open


def test_a_flood_of_one_status_hides_no_other_and_the_rest_are_counted():
    crashed = (case(f"crash{n}", head=side(failure=Failure(cause=f"node {n}"))) for n in range(90))
    slower = (case(f"slow{n}", -0.5) for n in range(40))
    report = judge_runs([run(*crashed, *slower, case("quick", 0.5))])

    markdown, summary = render_markdown(report, max_bytes=5000), render_summary(report)

    labels = [row[-1] for row in Page(markdown).rows[1:]]
    errors, slowdowns = labels.count("❌ error"), labels.count("🔴 slower")
    assert errors >= slowdowns >= errors - 1 > 1 and "🔆 faster" in labels
    assert f"did not fit: {90 - errors} ❌ error; {40 - slowdowns} 🔴 slower." in markdown
    assert "slow0-b1-fp32" in summary and "Not shown: 80 ❌ error; 31 🔴 slower" in summary


@pytest.mark.parametrize("limit", [40, 200, 700, 1500, 2500, 100_000])
def test_any_limit_is_kept_and_so_is_the_verdict(limit):
    markdown = render_markdown(examples.red(), max_bytes=limit)
    assert len(markdown.encode()) <= limit
    assert markdown.startswith("## 🔴 Not recommended to merge\n")
    assert (markdown == render_markdown(examples.red())) == (limit == 100_000)


def test_written_reports_read_back_and_ignore_themselves(tmp_path):
    report = examples.red()
    write_report(report, tmp_path / "out")
    assert from_json(Report, (tmp_path / "out/report.json").read_bytes(), "") == report
    assert (tmp_path / "out/report.md").read_text(encoding="utf-8") == render_markdown(report)
    assert (tmp_path / "out/.gitignore").exists()
