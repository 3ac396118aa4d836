import os

import pytest

from perfgate.system.process import LOG_LIMIT_BYTES, Child, describe_exit, without_tokens
from tests.e2e.project import is_running, wait_until


def start(script, folder, **options):
    return Child(["sh", "-c", script], cwd=folder, environ=os.environ, **options)


def test_a_flood_of_output_keeps_only_its_end(tmp_path):
    with start("head -c 20000000 /dev/zero; echo the end >&2", tmp_path) as child:
        assert child.wait(60) == 0

    assert len(child.log.text()) == LOG_LIMIT_BYTES
    assert child.log.text().endswith("the end\n")


def test_what_a_finished_child_left_running_is_ended_too(tmp_path):
    with start("sleep 600 & echo $!; echo noise >&2", tmp_path, own_stdout=True) as child:
        assert child.wait(60) == 0

    assert child.log.text() == "noise\n"
    wait_until(lambda: not is_running(int(child.stdout.text())))


def test_a_program_that_cannot_start_raises(tmp_path):
    with pytest.raises(FileNotFoundError):
        Child(["./absent"], cwd=tmp_path, environ={})


def test_tokens_are_dropped_and_lookalikes_kept():
    kept = {"MAX_TOKENS": "128", "TOKENIZERS_PARALLELISM": "false", "PATH": "/bin", "ONE": "1"}
    dropped = {"GH_TOKEN": "0123456789", "INPUT_GITHUB-TOKEN": "1", "HEADER": "Bearer 0123456789"}

    assert without_tokens(kept | dropped) == kept


def test_an_exit_is_described_in_words():
    assert describe_exit(2) == "exited with status 2"
    assert "Segmentation fault" in describe_exit(-11)
