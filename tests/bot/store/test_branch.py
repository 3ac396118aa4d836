"""The store on a git branch, against real bare repositories."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.report_cost import stored_run
from perfgate.errors import RunError, UsageError
from perfgate.judge import judge_runs
from perfgate.store import open_store
from perfgate.store.branch import Branch
from perfgate.store.remote import find_remote
from perfgate.system.git_program import redact
from tests.bot.runs import case, run

ENVIRON = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
DATA = "git:perfgate-data"


def git(folder, *arguments):
    done = subprocess.run(
        ["git", *arguments], cwd=folder, env=ENVIRON, capture_output=True, text=True, check=True
    )
    return done.stdout.strip()


@pytest.fixture
def server(tmp_path):
    git(tmp_path, "init", "--bare", "the server.git")
    git(tmp_path / "the server.git", "config", "uploadpack.allowFilter", "true")
    return tmp_path / "the server.git"


@pytest.fixture
def clone(tmp_path, server):
    git(tmp_path, "init", "clone")
    git(tmp_path / "clone", "remote", "add", "origin", f"../{server.name}")
    return tmp_path / "clone"


def record(folder, measured, location=DATA):
    with open_store(location, folder, ENVIRON) as store:
        store.record(judge_runs([measured]))


def stored_ids(folder, location=DATA):
    with open_store(location, folder, ENVIRON) as store:
        return [each.id for each in store.runs()]


def install_hook(server, name, script):
    (server / "hooks").mkdir(exist_ok=True)
    (server / "hooks" / name).write_text(f"#!/bin/sh\n{script}\n")
    (server / "hooks" / name).chmod(0o755)


@pytest.mark.parametrize("can_filter", ["true", "false"])
def test_runs_reach_the_origin_and_the_clone_stays_untouched(clone, server, can_filter):
    git(server, "config", "uploadpack.allowFilter", can_filter)
    before = sorted(clone.rglob("*"))
    assert stored_ids(clone) == []
    record(clone, run(case(), id="first"))
    record(clone, run(case(), id="second", minutes=1))
    assert stored_ids(clone) == ["second", "first"]
    assert sorted(clone.rglob("*")) == before


def test_recording_a_run_twice_makes_one_commit(clone, server):
    same = run(case())
    record(clone, same)
    record(clone, same)
    assert git(server, "rev-list", "--count", "perfgate-data") == "1"


def test_a_rejected_push_is_fetched_and_applied_again(clone):
    with open_store(DATA, clone, ENVIRON) as slow:
        assert list(slow.runs()) == []
        record(clone, run(case(), id="quick"))
        slow.record(judge_runs([run(case(), id="slow", minutes=1)]))
        assert [each.id for each in slow.runs()] == ["slow", "quick"]


def test_eight_writers_at_once_lose_no_run(clone, server):
    runs = [run(case(), minutes=index) for index in range(8)]
    with ThreadPoolExecutor(len(runs)) as writers:
        list(writers.map(lambda each: record(clone, each), runs))
    assert sorted(stored_ids(clone)) == [each.id for each in runs]
    git(server, "fsck", "--strict")


def test_an_append_fetches_the_tip_and_no_stored_file(clone, server, tmp_path):
    for index in range(3):
        record(clone, run(case(change=index / 1000), minutes=index))
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    Branch("perfgate-data", find_remote(None, clone, ENVIRON), scratch).add({"a": b"a"}, "Add")
    kinds = git(scratch, "cat-file", "--batch-all-objects", "--batch-check=%(objecttype)").split()
    assert (kinds.count("commit"), kinds.count("blob")) == (2, 1)
    assert git(server, "rev-list", "--count", "perfgate-data") == "4"


def test_a_run_of_40_cases_grows_the_branch_by_a_few_kilobytes(clone, server):
    """docs/limits.md states the growth that the benchmark measures on the same runs."""

    def packed_bytes():
        git(server, "repack", "-adq")
        return sum(pack.stat().st_size for pack in server.rglob("*.pack"))

    record(clone, stored_run(0))
    before = packed_bytes()
    record(clone, stored_run(1))

    assert 0 < packed_bytes() - before < 8000


def test_the_store_can_be_another_repository(clone, server, tmp_path):
    git(tmp_path, "init", "--bare", "elsewhere.git")
    elsewhere = f"git:data@{(tmp_path / 'elsewhere.git').as_uri()}"
    record(clone, run(case(), id="away"), elsewhere)
    assert stored_ids(tmp_path, elsewhere) == ["away"]
    assert git(server, "for-each-ref") == ""


def test_a_repository_without_an_origin_keeps_the_branch_itself(clone):
    git(clone, "remote", "remove", "origin")
    record(clone, run(case(), id="local"))
    assert git(clone, "for-each-ref", "--format=%(refname)") == "refs/heads/perfgate-data"
    assert stored_ids(clone) == ["local"]


def test_the_branch_unpacked_into_a_folder_is_the_same_store(clone, server, tmp_path):
    record(clone, run(case(), id="kept"))
    git(tmp_path, "clone", "--branch", "perfgate-data", str(server), "unpacked")
    assert stored_ids(tmp_path, str(tmp_path / "unpacked")) == ["kept"]


def test_a_refused_push_ends_with_the_servers_words(clone, server):
    install_hook(server, "pre-receive", "echo this branch is protected >&2; exit 1")
    with pytest.raises(RunError, match=r"cannot push to branch perfgate-data.*is protected"):
        record(clone, run(case()))


def test_an_unreachable_repository_is_not_an_empty_store(tmp_path):
    with pytest.raises(RunError, match="cannot fetch branch data"):
        stored_ids(tmp_path, f"git:data@{tmp_path / 'missing.git'}")


@pytest.mark.parametrize("location", ["git:", "git:a..b", "git:a b"])
def test_a_bad_branch_name_is_refused(clone, location):
    with pytest.raises(UsageError, match="no branch name"):
        stored_ids(clone, location)


def test_the_checkouts_credentials_are_passed_on_and_kept_out_of_messages(clone):
    git(clone, "config", "http.http://127.0.0.1/.extraheader", "AUTHORIZATION: basic abc")
    environ = find_remote(None, clone, ENVIRON).environ
    assert environ["GIT_CONFIG_KEY_0"] == "http.http://127.0.0.1/.extraheader"
    assert environ["GIT_CONFIG_VALUE_0"] == "AUTHORIZATION: basic abc"
    assert redact("no http://me:secret@127.0.0.1/a.git") == "no http://127.0.0.1/a.git"
