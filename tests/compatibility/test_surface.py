"""What the manual promises: the names in tests/golden/surface.txt, and the exit codes."""

import pytest

from tests.compatibility.surface import current, released
from tests.docs.manual import shows


def test_nothing_that_was_released_is_gone_or_changed():
    assert sorted(released() - current()) == [], "users rely on these; keep them, and their docs"


def test_what_is_new_is_in_the_snapshot():
    fix = "if these are meant to stay for ever, run `python -m tests.compatibility.surface`"
    assert sorted(current() - released()) == [], fix


def test_the_manual_shows_every_command_flag_key_and_status():
    facts = (fact.partition(":")[0] for fact in current() if not fact.startswith("python "))
    names = {fact.split()[-1] for fact in facts}
    assert sorted(name for name in names if not (name.isdigit() or shows(name))) == []


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("compare old.csv old.csv", 0),
        ("compare old.csv fewer.csv", 0),
        ("compare old.csv fewer.csv --strict", 1),
        ("compare old.csv slower.csv", 1),
        ("compare old.csv absent.csv", 2),
        ("compare --no-such-flag", 2),
        ("no-such-command", 2),
        ("check --target cpu", 3),
    ],
)
def test_exit_codes(folder, arguments, code):
    folder.write("old.csv", "a,1,2\nb,1,2")
    folder.write("fewer.csv", "a,1,2")
    folder.write("slower.csv", "a,1,2\nb,1,3")
    folder.zoo()

    assert folder.perfgate(*arguments.split()).code == code
