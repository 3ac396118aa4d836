"""`perfgate dashboard`: its files and links. tests/integration opens the site in Chromium."""

import html

import pytest

from perfgate.judge import judge_runs
from perfgate.records import Revision
from perfgate.render.dashboard.links import web_address
from perfgate.store import open_store
from tests.bot.histories import ODD_NAME, commit_after, make_commits
from tests.bot.runs import case, run


def record(project, commits, latency_ms=lambda place: 1):
    with open_store(None, project.root, {}) as store:
        for place, commit in enumerate(commits):
            measured = case(ODD_NAME, change=1 / latency_ms(place) - 1)
            fields = {"head": Revision(commit=commit), "runner": "<b>cpu</b>", "minutes": place}
            store.record(judge_runs([run(measured, **fields)]))


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_the_site_links_to_origin_keeps_names_as_text_and_can_be_rebuilt(project):
    project.git("remote", "add", "origin", "https://ada:hunter2@git.example/acme/engine.git")
    commits = make_commits(project, 12)
    record(project, commits, lambda place: 1 if place < 6 else 2)
    site = project.root / "reports/dashboard"

    assert project.perfgate("dashboard").stdout.startswith("Dashboard of 1 case")

    page = (site / "index.html").read_text()
    assert f'href="https://git.example/acme/engine/commit/{commits[6]}"' in page
    assert ODD_NAME in html.unescape(page)
    assert not any(text in page for text in ("hunter2", "<img", "<b>cpu"))
    assert project.git("status", "--porcelain") == ""

    mine = project.write("reports/dashboard/data/perfgate-0123456789ab.js", "mine")
    emptied = project.perfgate("dashboard", "--store", "nowhere")
    assert (emptied.code, "no runs yet" in emptied.stderr) == (0, True)
    assert list((site / "data").iterdir()) == [mine]


@pytest.mark.parametrize("is_rebuild", [False, True])
@pytest.mark.parametrize("name", ["index.html", "static/dashboard.css", "perfgate-site.json"])
def test_no_file_of_the_users_is_replaced(folder, name, is_rebuild):
    if is_rebuild:
        assert folder.perfgate("dashboard", "--out", "site").code == 0
    folder.write(f"site/{name}", "my own")
    before = contents(folder.root)

    refused = folder.perfgate("dashboard", "--out", "site")

    assert (refused.code, name in refused.stderr, contents(folder.root)) == (2, True, before)


def test_a_site_joins_the_users_other_files_but_replaces_no_link(folder):
    mine = folder.write("site/static/logo.svg", "mine")
    assert (folder.perfgate("dashboard", "--out", "site").code, mine.read_text()) == (0, "mine")
    (folder.root / "site/index.html").unlink()
    (folder.root / "site/index.html").symlink_to("home.html")
    assert folder.perfgate("dashboard", "--out", "site").code == 2


def test_a_site_without_a_manifest_is_known_by_its_page(folder):
    start = '<!doctype html>\n<title>perfgate history</title><link href="static/dashboard.css">'
    page, style = folder.write("site/index.html", start), folder.write("site/static/cases.js", "")
    assert folder.perfgate("dashboard", "--out", "site").code == 0
    assert page.read_text() != start and style.read_text()


def test_the_branch_with_the_most_runs_is_shown_unless_another_is_named(project):
    commits = make_commits(project, 4)
    project.git("branch", "release", commit_after(project, commits[0]))
    record(project, commits)

    def heading(*arguments):
        assert project.perfgate("dashboard", *arguments).stderr == ""
        return (project.root / "reports/dashboard/index.html").read_text()

    assert "over 1 commit of release" in heading("--branch", "release")
    project.git("checkout", "-q", "release")
    assert "over 4 commits of main" in heading()
    assert project.perfgate("dashboard", "--branch", "none").code == 2


def test_another_repositorys_store_is_shown_in_the_order_of_measuring(project):
    project.commit()
    record(project, ["a" * 40, "b" * 40])
    assert "in the order of measuring" in project.perfgate("dashboard").stderr
    assert "1</b> steady" in (project.root / "reports/dashboard/index.html").read_text()


def test_bad_arguments_are_refused(folder):
    folder.write("file", "")
    for arguments in (("--out", "file"), ("--store", "file"), ("--repo-url", "javascript:a//b/c")):
        outcome = folder.perfgate("dashboard", *arguments)
        assert (outcome.code, len(outcome.stderr.splitlines())) == (2, 1)


@pytest.mark.parametrize(
    ("remote", "address"),
    [
        ("git@git.example:acme/engine.git", "https://git.example/acme/engine"),
        ("ssh://git@git.example:2222/acme/engine", "https://git.example/acme/engine"),
        ("http://a:b@c@localhost:3000/acme/engine/", "http://localhost:3000/acme/engine"),
        ('https://git.example/a"b/c d', "https://git.example/a%22b/c%20d"),
        ("/srv/engine.git", None),
        ("file:///srv/engine.git", None),
    ],
)
def test_a_remote_gives_its_web_address(remote, address):
    assert web_address(remote) == address
