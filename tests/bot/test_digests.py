"""Large files are read once, unless they change."""

import os

from perfgate.system.digests import MIN_REMEMBERED_BYTES, file_sha256, once_for_large_files


def test_only_a_large_file_is_remembered(tmp_path):
    small, large, reads = tmp_path / "small", tmp_path / "large", []
    small.touch()
    large.touch()
    os.truncate(large, MIN_REMEMBERED_BYTES)
    read = once_for_large_files(reads.append)
    for path in (small, large, small, large):
        read(path)
    assert reads == [small, large, small]


def test_a_change_is_seen_though_it_keeps_the_size_and_the_time_of_writing(tmp_path):
    path = tmp_path / "large"
    path.touch()
    os.truncate(path, MIN_REMEMBERED_BYTES)
    before, status = file_sha256(path), path.stat()
    with path.open("rb+") as file:
        file.write(b"changed")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert file_sha256(path) != before
