"""How long a soak goes on, and what that makes of memory that grows in known ways."""

from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import Mock

import pytest

from perfgate.judge.soaks import judge_soaks
from perfgate.measure import soak
from perfgate.records import Role
from tests.bot.runs import RULES, case, side

KIB, MIB = 1 << 10, 1 << 20


class Worker:
    """Holds `grown(age)` bytes more than a new one, and a stray page every 500 calls."""

    def __init__(self, grown, call_ms):
        self.grown, self.call_ms, self.age = grown, call_ms, 0

    def calls(self, count, watched):
        self.age += count
        return self.call_ms

    def held_bytes(self):
        return 100 * MIB + self.grown(self.age) + self.age // 500 * 4 * KIB

    def restart_timeout(self):
        pass


class Recorder:
    def __init__(self, sides):
        self.record = case(base=side() if Role.BASE in sides else None, head=side())

    def add_soak(self, role, new):
        old = getattr(self.record, role)
        self.record = replace(self.record, **{role: replace(old, soaks=(*old.soaks, new))})


def level(age):
    return 0


def cache(entries):
    return lambda age: min(age, entries) * 8 * KIB


def blocks(size, every, first=0):
    return lambda age: (age + first) // every * size


def both(one, other):
    return lambda age: one(age) + other(age)


@pytest.fixture(params=["check", "sweep"])
def soaked(request, monkeypatch):
    is_check = request.param == "check"
    monkeypatch.setattr(
        soak, "loading", lambda subject, _: nullcontext(Worker(subject.grown, subject.call_ms))
    )

    def run(head, base=level, call_ms=1.0):
        sides = {Role.HEAD: head} | ({Role.BASE: base} if is_check else {})
        subjects = {role: Mock(role=role, grown=sides[role], call_ms=call_ms) for role in sides}
        recorder = Recorder(sides)
        soaker = soak.Soaker(
            Mock(subjects=subjects, survive=lambda work: work()),
            recorder,
            Mock(weighs_costs=lambda: is_check, soak_s=lambda: 20),
            Mock(suspects_head=lambda: False),
        )
        soaker.suspect()
        while soaker.wants_more():
            soaker.soak_once()
        return recorder.record

    return run


def exceeded(record):
    return [each.cost for each in judge_soaks(record, RULES) if each.status == "exceeded"]


@pytest.mark.parametrize(
    ("entries", "call_ms"), [(3000, 1), (3000, 3.3), (3000, 5), (6500, 1), (7900, 1)]
)
def test_a_cache_that_fills_in_four_fifths_of_a_soak_is_no_leak(soaked, entries, call_ms):
    assert exceeded(soaked(cache(entries), call_ms=call_ms)) == []


@pytest.mark.parametrize("first", range(0, 3000, 250))
@pytest.mark.parametrize("every", [2300, 3000])
def test_a_cache_hides_no_leak_that_grows_in_blocks(soaked, every, first):
    grown = both(cache(3000), blocks(2 * MIB, every, first))

    assert exceeded(soaked(grown)) == ["soak_memory"]


@pytest.mark.parametrize("soaked", ["sweep"], indirect=True)
@pytest.mark.parametrize(
    "grown",
    [blocks(16 * MIB, 4200), lambda age: max(age - 8500, 0) * 8 * KIB],
    ids=["a second block", "a late start"],
)
def test_a_rise_at_the_very_end_is_followed_up(soaked, grown):
    assert exceeded(soaked(grown)) == ["soak_memory"]


@pytest.mark.parametrize("soaked", ["check"], indirect=True)
@pytest.mark.parametrize("first", range(0, 3000, 250))
def test_head_is_not_blamed_for_the_bases_leak_in_blocks(soaked, first):
    head, base = (both(cache(3000), blocks(2 * MIB, 3000, each)) for each in (0, first))

    assert exceeded(soaked(head, base)) == []


@pytest.mark.parametrize("grown", [level, cache(3000), blocks(8 * KIB, 1)])
def test_a_clear_soak_takes_no_longer(soaked, grown):
    assert max(each.calls for each in soaked(grown).head.soaks) < 10_100
