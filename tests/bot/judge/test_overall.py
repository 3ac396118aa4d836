"""The suite as a whole: its mean, its verdict, its joins, and the pairs that it asks for."""

from dataclasses import replace
from xml.etree import ElementTree

import pytest

from perfgate.judge import accept, condense, judge_runs
from perfgate.judge.overall import pairs_for_suite
from perfgate.records import BaselineMode, Failure, RunKind, Shard
from perfgate.render import render_markdown, render_summary
from perfgate.render.junit import render_junit
from perfgate.zoo import parse_zoo
from tests.bot.render.examples import PINNED
from tests.bot.runs import HEAD, NOON, RULES, acceptance_of, case, observed, pairs, run, side, suite

SAME = side(fingerprint="f" * 64)


def judged(*cases, **options):
    return judge_runs([run(*cases)], **options)


def glanced(*changes):
    """Cases of the same code, with one pair each."""
    return [
        case(f"same{n}", base=SAME, head=SAME, pairs=pairs(change, count=1))
        for n, change in enumerate(changes)
    ]


def noisy(change, count, models=8, noise=0.012):
    """Each case starts at another place of the same wobble."""
    return [
        case(f"m{n}", pairs=pairs(change, count=count + n, noise=noise)[n:]) for n in range(models)
    ]


@pytest.mark.parametrize(
    ("change", "status", "verdict"),
    [
        (-0.025, "slower", "fail"),
        (-0.012, "slower", "fail"),
        (-0.007, "unchanged", "pass"),
        (0, "unchanged", "pass"),
        (0.02, "faster", "pass"),
    ],
)
def test_a_drop_that_no_row_minds_is_red_past_the_suites_threshold(change, status, verdict):
    report = judged(*suite(change))

    assert (report.overall.status, report.verdict) == (status, verdict)
    assert report.runners[0].verdict == verdict
    assert {row.speed.status for row in report.cases} == {"unchanged"}
    assert report.overall.interval[0] < change < report.overall.interval[1]
    assert (b"<failure" in render_junit(report)) == (verdict == "fail")


def test_it_is_the_geometric_mean_of_the_gated_rows_that_were_compared():
    ungated = side(rules=replace(RULES, gate=False))
    others = (
        case("trial", -0.9, base=ungated, head=ungated),
        case("new", base=None, head=side(observations=observed(1, 1, 1))),
        case("gone", head=None),
        case("broken", head=side(failure=Failure(cause="crash"))),
    )
    halved, doubled = (case(str(each), pairs=pairs(each, noise=0)) for each in (-0.5, 1.42))

    overall = judged(halved, doubled, *others).overall

    assert (overall.cases, overall.change) == (2, pytest.approx(0.1))


def test_four_cases_are_no_suite():
    report = judged(*suite(-0.025, 4))

    assert (report.verdict, report.overall.status) == ("pass", "inconclusive")
    assert "Overall" not in render_markdown(report)
    assert judged(*suite(-0.025, 5)).verdict == "fail"


def test_five_sizes_of_one_model_are_one():
    assert judged(*(case("net", -0.02, batch=2**n) for n in range(5))).verdict == "fail"


def test_only_a_check_has_one():
    assert judge_runs([run(*suite(-0.02), kind=RunKind.SWEEP)]).overall is None


def test_a_likely_drop_that_is_not_proved_needs_a_look():
    report = judged(*(case(f"m{n}", -0.028 * (n % 2)) for n in range(6)))

    assert (report.overall.status, report.verdict) == ("inconclusive", "review")
    assert "may be more than 1% slower" in render_summary(report)
    assert "Next, for the suite: Run it again" in render_summary(report)
    assert ElementTree.fromstring(render_junit(report)).get("skipped") == "1"


def test_a_row_that_stopped_late_does_not_bias_the_proof():
    """These rows look 1.5% slower only through pairs that the sixth row never had."""
    late = [case(f"m{n}", pairs=pairs(0, count=3) + pairs(-0.029, count=5)) for n in range(5)]

    report = judged(*late, case("early", pairs=pairs(0, count=3)))

    assert report.overall.change < -0.01
    assert (report.overall.status, report.verdict) == ("inconclusive", "pass")


def test_the_bases_threshold_holds_and_an_attempt_to_raise_it_is_noted():
    lax = side(rules=replace(RULES, suite_threshold=0.05))

    raised = judged(*suite(-0.02, head=lax))

    assert raised.verdict == "fail"
    assert "suite_threshold from 1% to 5%" in raised.notes[0]
    assert judged(*suite(-0.02, base=lax)).verdict == "pass"


@pytest.mark.parametrize(("line", "verdict"), [("", "fail"), ("suite_threshold: 99%", "pass")])
def test_the_trusted_zoo_outweighs_what_a_run_says_of_the_base(line, verdict):
    models = ", ".join(f"{{name: m{n}, source: m.onnx}}" for n in range(6))
    zoo = parse_zoo(f"{line}\nmodels: [{models}]".encode(), "models.yaml")
    lax = side(rules=replace(RULES, suite_threshold=0.01 if line else 0.5))

    report = judged(*suite(-0.02, base=lax, head=lax), trusted={"models.yaml": zoo})

    assert report.verdict == verdict


def test_shards_are_judged_together_and_not_alone():
    cases = suite(-0.02, 12)
    shards = [
        run(*cases[n::2], shard=Shard(index=n + 1, count=2), total_cases=12) for n in range(2)
    ]

    alone, joined = judge_runs(shards[:1], partial=True), judge_runs(list(map(condense, shards)))

    assert (alone.verdict, alone.overall) == ("pass", None)
    assert (joined.verdict, joined.overall.cases) == ("fail", 12)


def test_the_worst_runner_decides():
    report = judge_runs([run(*suite(0.05), runner="A"), run(*suite(-0.02), runner="B")])

    assert [each.overall.status for each in report.runners] == ["faster", "slower"]
    assert (report.verdict, report.overall.runner) == ("fail", "B")
    assert "across 6 cases on `B`" in render_markdown(report)


def test_a_large_zoo_does_not_hide_a_small_ones_drop():
    report = judge_runs([run(*suite(-0.02), zoo="a.yaml"), run(*suite(0, 30), zoo="b.yaml")])

    assert report.runners[0].overall.cases == 36
    assert (report.verdict, report.overall.zoo) == ("fail", "a.yaml")
    assert "perfgate check --target cuda --zoo a.yaml" in render_markdown(report)
    assert "--zoo b.yaml" not in render_markdown(report)


def test_two_small_zoos_make_one_suite():
    report = judge_runs([run(*suite(-0.02, 3), zoo=name) for name in ("a.yaml", "b.yaml")])

    assert (report.verdict, report.overall.zoo) == ("fail", None)


@pytest.mark.parametrize(("count", "verdict"), [(3, "fail"), (40, "pass")])
def test_a_re_run_clears_it_only_if_all_pairs_together_do(count, verdict):
    first = run(*(case(f"m{n}", pairs=pairs(-0.016, count=3)) for n in range(6)))
    lucky = run(*(case(f"m{n}", pairs=pairs(0, count=count)) for n in range(6)), minutes=1)

    report = judge_runs([first, lucky])

    assert report.verdict == verdict
    assert ("an earlier attempt proved" in render_summary(report)) == (verdict == "fail")


def test_re_runs_that_add_up_the_same_codes_single_pairs_do_not_clear_it():
    attempts = [run(*noisy(-0.016, 12, noise=0.02), *glanced(0), minutes=n) for n in range(3)]

    assert [judge_runs(attempts[:n]).verdict for n in (1, 2, 3)] == ["fail"] * 3


def test_a_re_run_whose_base_crashes_does_not_clear_it():
    crashed = run(*suite(base=side(failure=Failure(cause="crash"))), minutes=1)

    assert judge_runs([run(*suite(-0.02)), crashed]).verdict == "fail"


@pytest.mark.parametrize(
    ("change", "runner", "verdict"),
    [(-0.016, "NVIDIA H200", "review"), (-0.025, "NVIDIA H200", "fail"), (-0.015, "L4", "fail")],
)
def test_an_acceptance_covers_that_drop_on_that_runner(change, runner, verdict):
    acceptance = acceptance_of(*suite(-0.015))

    report = judge_runs([run(*suite(change), runner=runner)], acceptances=[acceptance])

    assert (report.verdict, bool(report.acceptances)) == (verdict, verdict == "review")


@pytest.mark.parametrize(
    ("later", "verdict"), [((-0.02, -0.02), "review"), ((0, -0.029), "fail")], ids=["same", "moved"]
)
def test_one_acceptance_covers_the_drop_of_each_zoo(later, verdict):
    def zoos(*changes):
        return [run(*suite(change), zoo=f"{n}.yaml") for n, change in enumerate(changes)]

    shown = judge_runs(zoos(-0.02, -0.02))
    acceptance = accept(shown, pull_request=7, commit=HEAD, author="ada", reason="safer", at=NOON)

    assert judge_runs(zoos(*later), acceptances=[acceptance]).verdict == verdict


def test_an_accepted_suite_covers_no_row():
    cases = *suite(-0.01), case("net", -0.05)

    assert judged(*cases, acceptances=[acceptance_of(*suite(-0.025))]).verdict == "fail"


@pytest.mark.parametrize(("rest", "verdict"), [(0, "review"), (-0.028, "fail")])
def test_rows_that_were_accepted_one_by_one_are_not_blamed_again(rest, verdict):
    slow = [case(f"slow{n}", -0.1) for n in range(2)]

    report = judged(*slow, *suite(rest), acceptances=list(map(acceptance_of, slow)))

    assert (report.overall.status, report.verdict) == ("slower", verdict)


@pytest.mark.parametrize("count", [6, 20])
def test_a_drop_that_one_row_earned_covers_no_even_drop_of_the_same_mean(count):
    shown = [case("m0", 0.985**count - 1), *suite(0, count)[1:]]
    acceptances = [acceptance_of(*shown)]

    again, even = (judged(*each, acceptances=acceptances) for each in (shown, suite(-0.015, count)))

    assert even.overall.change == pytest.approx(again.overall.change, abs=1e-4)
    assert (again.verdict, even.verdict) == ("review", "fail")


def test_an_accepted_row_that_falls_within_its_threshold_leaves_the_suite_covered():
    acceptance = acceptance_of(*suite(-0.04, 10)[:5], *suite(-0.025, 10)[5:])

    assert judged(*suite(-0.027, 10), acceptances=[acceptance]).verdict == "review"


def test_the_same_code_counts_as_no_change_whatever_its_one_pair_shows():
    alone = judged(*glanced(-0.029, 0.01, -0.02, -0.025, 0))
    mixed = judged(*glanced(0.029, 0.029, 0.029), *suite(-0.024))

    assert (alone.overall.change, alone.overall.status) == (0, "unchanged")
    assert "all 5 cases run the same code" in render_summary(alone)
    assert (mixed.verdict, mixed.overall.change) == ("fail", pytest.approx(-0.016, abs=3e-4))


def test_same_code_that_looks_slower_together_is_measured_and_then_believed():
    assert pairs_for_suite(glanced(-0.029, 0.01, -0.02, -0.025, 0), 5) == {}
    slow = glanced(-0.02, -0.021, -0.019, -0.02, -0.022)

    assert pairs_for_suite(slow, 5) == {each.id: 3 for each in slow}
    assert judged(*suite(-0.02, base=SAME, head=SAME)).verdict == "fail"


@pytest.mark.parametrize(("ms", "wanted"), [(1.002, 0), (1.02, 6)])
def test_cases_that_passed_against_stored_runs_get_pairs_if_they_look_slower(ms, wanted):
    screened = suite(pairs=(), stored=PINNED, head=side(observations=observed(ms, ms, ms)))

    report = judge_runs([run(*screened, baseline=BaselineMode.STORED)])

    assert len(pairs_for_suite(screened, 6)) == wanted
    assert (report.verdict, report.overall.interval) == ("pass", None)


@pytest.mark.parametrize(
    ("cases", "wanted"),
    [
        (noisy(-0.011, 3), {5}),
        (noisy(-0.009, 5), {8}),
        (noisy(-0.01, 18), set()),
        (noisy(0, 3), set()),
        (noisy(-0.011, 3, models=4), set()),
        (noisy(-0.011, 3, noise=0.3), set()),
        (suite(-0.02), set()),
        (suite(-0.009), set()),
        ([*noisy(-0.005, 3), case("red", -0.06)], set()),
    ],
    ids=["doubt", "again", "last", "clean", "few", "hopeless", "proved", "precise", "red row"],
)
def test_more_pairs_are_spent_only_where_they_could_settle_the_verdict(cases, wanted):
    assert set(pairs_for_suite(cases, len(cases)).values()) == wanted


def test_a_small_shard_of_a_large_suite_spends_them_too():
    cases = noisy(-0.011, 3, models=3)

    assert (pairs_for_suite(cases, 3), set(pairs_for_suite(cases, 6).values())) == ({}, {5})


def test_a_rate_that_is_all_but_zero_is_still_judged():
    stopped = case(pairs=(replace(pairs()[0], base=observed(1e-9)[0], head=observed(1e12)[0]),) * 8)

    assert judged(stopped, *suite()).verdict == "fail"


@pytest.mark.parametrize(
    ("change", "noise", "words"),
    [
        (-0.015, 0.001, "slower, within 3%"),
        (0.02, 0.001, "faster, within 3%"),
        (-0.01, 0.02, None),
        (-0.002, 0, None),
    ],
)
def test_a_row_says_that_a_proved_change_is_within_its_threshold(change, noise, words):
    report = judged(case(pairs=pairs(change, noise=noise)))

    (row,) = report.cases
    assert (row.speed.status, report.verdict) == ("unchanged", "pass")
    assert f"| ✅{f' {words}' if words else ''} |\n" in render_markdown(report)
    assert render_summary(report).endswith(words or "unchanged")
    assert ("No case became slower" in render_summary(report)) == (change != -0.015)
