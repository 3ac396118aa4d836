"""Folders that git ignores, and files that are replaced whole or not at all."""

import subprocess

import pytest

from perfgate.files import make_ignored_dir, replacing, write_atomically


def test_git_ignores_a_new_folder_but_not_one_with_the_users_files(tmp_path):
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "page.md").touch()
    (make_ignored_dir(tmp_path / "reports" / "latest") / "report.md").touch()
    make_ignored_dir(tmp_path / "docs")
    status = subprocess.check_output(["git", "status", "--porcelain", "-uall"], cwd=tmp_path)
    assert status == b"?? docs/page.md\n"


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing_behind(tmp_path):
    path = tmp_path / "run.json"
    write_atomically(path, "résumé")
    with pytest.raises(OSError, match="disk full"), replacing(path) as scratch:
        scratch.write_text("half")
        raise OSError("disk full")
    assert path.read_bytes() == "résumé".encode()
    assert list(tmp_path.iterdir()) == [path]


def test_a_marker_that_a_kill_left_empty_is_finished(tmp_path):
    (tmp_path / ".gitignore").touch()

    assert (make_ignored_dir(tmp_path) / ".gitignore").read_text() == "*\n"
