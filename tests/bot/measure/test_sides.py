import os
from pathlib import Path

import pytest

from perfgate.errors import RunError, UsageError
from perfgate.sides.revisions import Refs
from perfgate.sides.sides import open_sides
from perfgate.system.git import find_repository
from tests.e2e.project import Project


@pytest.fixture
def sides_of(tmp_path_factory):
    def sides_of(project, zoo="models.yaml", **refs):
        scratch = tmp_path_factory.mktemp("checkouts")
        return open_sides(project.root / zoo, Refs(**refs), os.environ, scratch)

    return sides_of


@pytest.fixture
def commits(project):
    """`change` was cut from main at "cut"; each has had one commit since."""
    project.write("file", "cut")
    cut = project.branch()
    project.write("file", "change")
    change = project.commit()
    project.git("checkout", "-q", "main")
    project.write("other", "main")
    main = project.commit()
    project.git("checkout", "-q", "change")
    return {"cut": cut, "change": change, "main": main}


def merge_for_testing(project, message):
    project.git("checkout", "-q", "--detach", "main")
    project.git("merge", "-q", "--no-ff", "-m", message, "change")
    project.git("branch", "test-merge")


def clone(project, *options):
    copy = Project(project.root.with_name("clone"))
    copy.git("clone", "-q", *options, project.root.as_uri(), ".")
    return copy


def test_head_is_the_working_tree_and_base_a_copy_of_the_merge_base(project, commits, sides_of):
    project.write("file", "uncommitted")

    sides = sides_of(project)

    assert (sides.base.revision.commit, sides.base.revision.dirty) == (commits["cut"], False)
    assert (sides.head.revision.commit, sides.head.revision.dirty) == (commits["change"], True)
    assert sides.base.locate("file").read_text() == "cut"
    assert sides.head.locate("file").read_text() == "uncommitted"
    assert not sides.same_code


def test_a_named_head_is_a_copy_of_that_commit(project, commits, sides_of):
    project.git("checkout", "-q", "main")
    project.write("file", "uncommitted")

    sides = sides_of(project, head="change")

    assert sides.head.locate("file").read_text() == "change"
    assert not sides.head.revision.dirty
    assert sides.base.revision.commit == commits["cut"]


def test_a_detached_head_and_a_linked_worktree_find_the_same_base(project, commits, sides_of):
    linked = project.root.with_name("linked")
    project.git("worktree", "add", "-q", "--detach", str(linked), "change")

    sides = sides_of(Project(linked))

    assert sides.base.revision.commit == commits["cut"]
    assert sides.base.locate("file").read_text() == "cut"


def test_on_githubs_test_merge_the_base_is_the_first_parent(project, commits, sides_of):
    merge_for_testing(project, f"Merge {commits['change']} into {commits['main']}")
    shallow = clone(project, "--depth=2", "--branch=test-merge")

    assert sides_of(shallow).base.revision.commit == commits["main"]
    assert sides_of(project, base=commits["cut"]).base.revision.commit == commits["main"]


def test_another_merge_is_a_test_merge_only_if_the_service_says_so(project, commits, sides_of):
    merge_for_testing(project, "Merge branch 'change'")

    plain = sides_of(project, base=commits["cut"])
    named = sides_of(project, base=commits["cut"], test_merge="HEAD")

    assert plain.base.revision.commit == commits["cut"]
    assert named.base.revision.commit == commits["main"]


def test_a_test_merge_without_its_parents_says_how_deep_to_fetch(project, commits, sides_of):
    merge_for_testing(project, f"Merge {commits['change']} into {commits['main']}")

    with pytest.raises(UsageError, match="fetch-depth: 2"):
        sides_of(clone(project, "--depth=1", "--branch=test-merge"))


@pytest.mark.parametrize("branches", ["--single-branch", "--no-single-branch"])
def test_a_clone_too_shallow_for_a_merge_base_says_to_fetch(project, commits, sides_of, branches):
    project.git("checkout", "-q", "main")

    with pytest.raises(UsageError, match="git fetch --unshallow"):
        sides_of(clone(project, "--depth=1", "--branch=change", branches))


def test_the_default_branch_is_the_remotes_whatever_its_name(project, commits, sides_of):
    project.git("branch", "-m", "main", "trunk")
    with pytest.raises(UsageError, match="--base"):
        sides_of(project)

    project.git("checkout", "-q", "trunk")
    copy = clone(project, "--branch=change")
    assert sides_of(copy).base.revision.commit == commits["cut"]
    assert sides_of(copy, base="trunk").base.revision.commit == commits["cut"]


def test_a_pull_requests_target_branch_comes_before_the_default(project, commits, sides_of):
    project.git("branch", "release")
    project.commit()

    assert sides_of(project, target_branch="release").base.revision.commit == commits["change"]


def test_with_nothing_changed_or_no_commits_both_sides_are_the_working_tree(project, sides_of):
    project.write("file", "text")
    unborn = sides_of(project)
    project.commit()
    clean = sides_of(project)
    project.write("untracked", "text")

    for sides in (unborn, clean):
        assert sides.same_code
        assert sides.base.checkout.root == project.root
    assert unborn.head.revision.commit is None
    assert not sides_of(project).same_code


def test_refs_without_history_are_refused(folder, sides_of):
    with pytest.raises(UsageError, match="no git history"):
        sides_of(folder, base="main")


def test_a_repository_that_git_cannot_read_is_not_taken_for_no_repository(project, sides_of):
    project.write(".git/config", "[broken")

    with pytest.raises(RunError, match="bad config"):
        sides_of(project)


def test_only_untracked_files_are_taken_from_the_working_tree(project, sides_of):
    project.write("zoo/tracked", "old")
    project.write(".gitattributes", "zoo/tracked export-ignore")
    project.write(".gitignore", "ignored\n")
    (project.root / "zoo/link").symlink_to("ignored")
    project.branch()
    project.write("zoo/added", "new")
    project.commit()
    project.write("zoo/ignored", "new")

    base = sides_of(project, "zoo/models.yaml").base

    assert base.locate("tracked").read_text() == "old"
    assert base.locate("ignored").read_text() == base.locate("link").read_text() == "new"
    assert not base.locate("added").exists()


def test_a_sides_engine_is_found_above_a_zoo_in_a_subfolder(project, sides_of):
    project.write("engine/perfgate_engine/__init__.py", "")
    project.branch()
    project.write("bench/models.yaml", "")

    sides = sides_of(project, "bench/models.yaml")

    assert sides.head.engine_root == project.root / "engine"
    assert sides.base.engine_root == sides.base.checkout.root / "engine" != sides.head.engine_root


def test_a_commits_file_is_read_byte_for_byte(project):
    content = "models: []\r\n".encode("utf-16")
    file = project.write("a [b]/zoo.yaml", content)
    commit = project.commit()
    repository = find_repository(project.root, os.environ)

    assert repository.read_file(commit, file) == content
    for other in (file.parent, file.with_name("absent"), Path("/elsewhere")):
        assert repository.read_file(commit, other) is None
