"""Cleaning logs, and finding the line that matters."""

import pytest

from perfgate.logs import clean_log, find_cause
from perfgate.records import Failure
from perfgate.render.causes import log_excerpt


@pytest.mark.parametrize(
    ("log", "cleaned"),
    [
        ("\x1b[31mred\x1b[0m\r\n\n\x1b]0;title\x07next\x00\u202e", "red\nnext"),
        ("10%\r50%\r100%\ndone", "100%\ndone"),
        ("same\nsame\nother", "same  [2 times]\nother"),
        ("ping 1\npong\nping 2\npong\nping 0x3f\npong", "ping 1  [3 times]\npong  [3 times]"),
        ("drop 'a.w'\ndrop 'b.w'\ndrop 'c'", "drop 'a.w'  [3 times]"),
        ("got 1\ngot 2", "got 1\ngot 2"),
        ("", ""),
    ],
)
def test_cleaning(log, cleaned):
    assert clean_log(log) == cleaned


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("Traceback:\n  raise ValueError(x)\nValueError: bad\nbye", "ValueError: bad"),
        ("loading\nno such table\n", "no such table"),
        ("", ""),
    ],
)
def test_the_cause_is_the_last_line_of_trouble(log, cause):
    assert find_cause(log) == cause


def test_an_excerpt_keeps_the_end_of_a_long_log():
    log = "\n".join("x" * length for length in range(1, 501))
    lines = log_excerpt(Failure(cause="killed", log=log)).splitlines()
    assert (lines[0], len(lines), len(lines[-1])) == ("[470 earlier lines]", 31, 240)
