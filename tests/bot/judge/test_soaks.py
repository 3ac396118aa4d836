"""What a soak must show before a sweep fails."""

from dataclasses import replace
from itertools import accumulate

import pytest

from perfgate.judge import condense, judge_runs, sweep_changes
from perfgate.judge.soaks import judge_soaks, wants_another_soak
from perfgate.records import Cost, CostLimit, Soak
from tests.bot.runs import RULES, acceptance_of, case, observed, run, side

MIB = 1 << 20


def soak(held_mib=(90, 100, 100, 100, 100), aged_ms=1.0):
    held = tuple(int(each * MIB) for each in held_mib)
    return Soak(calls=10_000, held_bytes=held, fresh_ms=1.0, aged_ms=aged_ms)


def soaked(*soaks):
    return case(base=None, head=side(soaks=soaks, observations=observed(1, 1, 1)))


LEAKING, AGEING = soak((100, 101, 102, 103, 104)), soak(aged_ms=1.5)


@pytest.mark.parametrize(("growing", "cost"), [(LEAKING, "soak_memory"), (AGEING, "soak_time")])
def test_growth_fails_once_three_processes_have_shown_it(growing, cost):
    assert wants_another_soak(soaked(growing, growing))
    assert not wants_another_soak(soaked(*[growing] * 3))

    report = judge_runs([condense(run(soaked(*[growing] * 3), kind="sweep"))])

    assert (report.verdict, [each.cost for each in report.cases[0].costs]) == ("fail", [cost])
    changes = sweep_changes(None, report)
    assert [finding.kind for finding in changes.new] == ["grows"]
    unsoaked = judge_runs([run(soaked(), kind="sweep")])
    assert sweep_changes(changes.state, unsoaked).recovered == ()
    mended = judge_runs([run(soaked(soak()), kind="sweep")])
    assert sweep_changes(changes.state, mended).recovered == changes.new


@pytest.mark.parametrize(
    "soaks",
    [
        [soak((50, 100, 100, 100, 100))],
        [soak((100, 100, 100, 164, 164))],
        [soak((100, 100.1, 100.2, 100.3, 100.4))],
        [soak(aged_ms=1.2)],
        [LEAKING, soak()],
        [AGEING, AGEING, soak()],
    ],
    ids=["warming up", "one step", "a few pages", "a little", "leaks once", "ages twice"],
)
def test_what_is_no_trend_or_does_not_repeat_is_settled(soaks):
    assert judge_soaks(soaked(*soaks), RULES) == ()
    assert not wants_another_soak(soaked(*soaks))


def rising(rises_kib):
    """Three soaks whose last three parts each hold so much more than the one before."""
    held_mib = accumulate((kib / 1024 for kib in rises_kib), initial=100)
    return soaked(*[soak((90, *held_mib))] * 3)


@pytest.mark.parametrize(
    "rises_kib",
    [(8104, 4, 0), (8104, 0, 4), (8104, 132, 16), (12, 65536, 8), (4, 0, 65536)],
    ids=str,
)
def test_stray_pages_do_not_make_one_step_a_trend(rises_kib):
    assert judge_soaks(rising(rises_kib), RULES) == ()


LEAKS = {
    "just past the limit": (344, 344, 344),
    "that starts late": (0, 400, 800),
    "behind a cache": (24000, 400, 400),
    "that slows and goes on": (1850, 1420, 1200),
    "in a card's pages, with a pause last": (2060, 2048, 0),
    "in a card's pages, with a pause between": (2060, 0, 2048),
    "in an arena that doubles": (16384, 32768, 0),
}


@pytest.mark.parametrize("leak", LEAKS)
def test_two_real_rises_are_a_leak(leak):
    (change,) = judge_soaks(rising(LEAKS[leak]), RULES)

    assert (change.cost, change.status) == ("soak_memory", "exceeded")
    assert change.head - change.base == 1024 * sum(LEAKS[leak])


def test_the_zoo_can_allow_growth():
    rules = replace(RULES, cost_limits=(CostLimit(cost=Cost.SOAK_MEMORY, growth=0.1),))

    assert judge_soaks(soaked(*[LEAKING] * 3), rules) == ()


@pytest.mark.parametrize(
    ("base_mib", "fails"),
    [((100,) * 5, True), ((100, 100, 101, 101, 102), True), ((100, 104, 108, 112, 116), False)],
)
def test_a_check_blames_head_only_for_well_more_than_the_base_leaks(base_mib, fails):
    head = side(soaks=[soak((100, 104, 108, 112, 117))] * 3)

    assert bool(judge_soaks(case(base=side(soaks=[soak(base_mib)]), head=head), RULES)) == fails


def leaking(start_mib=100, step_mib=4):
    """A check's case, in which only head grows."""
    grown = soak([start_mib + n * step_mib for n in range(5)])
    return case(base=side(soaks=(soak(),)), head=side(soaks=(grown,) * 3))


@pytest.mark.parametrize(
    ("start_mib", "step_mib", "verdict"),
    [(101, 4.2, "review"), (900, 4, "review"), (50, 8, "fail")],
)
def test_an_accepted_leak_is_held_to_its_growth_with_a_margin(start_mib, step_mib, verdict):
    later = run(leaking(start_mib, step_mib))

    assert judge_runs([later], acceptances=[acceptance_of(leaking())]).verdict == verdict


@pytest.mark.parametrize(("soaks", "verdict"), [((), "fail"), ((soak(),), "pass")])
def test_a_re_run_clears_a_leak_only_by_a_soak_of_its_own(soaks, verdict):
    again = run(case(head=side(soaks=soaks)), minutes=1)

    assert judge_runs([condense(run(leaking())), again]).verdict == verdict


def test_growth_of_the_base_counts_even_just_under_the_limit():
    base, head = side(soaks=[soak(aged_ms=1.24)]), side(soaks=[soak(aged_ms=1.26)] * 3)

    assert judge_soaks(case(base=base, head=head), RULES) == ()
