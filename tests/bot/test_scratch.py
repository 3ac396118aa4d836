"""Temporary folders that outlive no process."""

import tempfile

from perfgate.scratch import scratch_dir


def test_only_scratch_folders_that_nobody_holds_are_swept(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for name in ("perfgate-scratch-abandoned", "linked", "perfgate-notes"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "in-use.lock").touch()
    (tmp_path / "perfgate-scratch-link").symlink_to(tmp_path / "linked")

    with scratch_dir() as held, scratch_dir():
        assert held.is_dir()

    left = {path.parent.name for path in tmp_path.glob("*/in-use.lock")}
    assert left == {"linked", "perfgate-notes", "perfgate-scratch-link"}
