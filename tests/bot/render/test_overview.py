"""What the dashboard says of a case, after each kind of history."""

from dataclasses import replace
from itertools import pairwise

import pytest

from perfgate.judge import judge_runs
from perfgate.judge.lineage import Lineage
from perfgate.records import Doubt, Failure, OutputError, Revision, RunKind, Shard, Soak
from perfgate.render.dashboard.overview import overviews
from perfgate.store import open_store
from perfgate.store.history import read_history
from tests.bot.judge.test_change_points import flat
from tests.bot.runs import MACHINE, RULES, case, checked, observed, run, side

MAIN = [f"{number:07}" for number in range(30)]
RELEASE, LOST = "aaaaaaa", "bbbbbbb"
PARENTS = {new: (old,) for old, new in pairwise(MAIN)}
LINEAGE = Lineage(tip=MAIN[-1], parents=PARENTS | {MAIN[0]: (), RELEASE: (MAIN[1],)})
SWEEP, REFRESH = {"kind": RunKind.SWEEP}, {"kind": RunKind.BASELINE}
RIGHT, WRONG = {}, {"accuracy": checked(0.5)}
CRASH = {"accuracy": (), "failure": Failure(cause="crash")}
UNCHECKED = {"accuracy": (), "rules": replace(RULES, accuracy=False)}
WRONG_ON_ZEROS = {"accuracy": checked() + checked(0.5, inputs="zeros")}
RIGHT_ON_ZEROS = {"accuracy": checked() + checked(inputs="zeros")}


def with_error(**fields):
    return {"accuracy": (replace(checked()[0], errors=(OutputError(name="y", **fields),)),)}


def soaked(growth_bytes):
    held = tuple(2**30 + stretch * growth_bytes for stretch in range(5))
    return {"soaks": (Soak(calls=100, held_bytes=held, fresh_ms=1, aged_ms=1),) * 3}


class Recorder:
    def __init__(self, store):
        self.store, self.minutes = store, 0

    def __call__(
        self, commit, head=RIGHT, *, ms=1, models=("net", "other"), days=0, damage=(), **fields
    ):
        """`head` and `ms` describe the first model."""
        heads = [side(observations=observed(*[ms] * 5), **head), side(observations=observed(1))]
        cases = [case(name, base=None, head=heads[name != "net"]) for name in models]
        cases[0] = replace(cases[0], damage=damage)
        self.minutes += 1 + days * 24 * 60
        revision = Revision(commit=MAIN[commit] if isinstance(commit, int) else commit)
        recorded = run(*cases, head=revision, minutes=self.minutes, **fields)
        self.store.record(judge_runs([recorded], partial=True))

    @property
    def net(self):
        cases = overviews(read_history(self.store, LINEAGE))
        return next(each for each in cases if each.series.case_id == "net-b1-fp32")

    @property
    def events(self):
        marks = (mark for mark in self.net.marks if mark.kind != "baseline")
        return [(mark.kind, int(self.net.series.point(mark.position).commit)) for mark in marks]


@pytest.fixture
def record(tmp_path):
    with open_store(str(tmp_path), tmp_path, {}) as store:
        yield Recorder(store)


@pytest.mark.parametrize(
    ("blind", "fields"),
    [
        (UNCHECKED, REFRESH),
        ({"accuracy": ()}, {}),
        (CRASH, {}),
        (with_error(doubt=Doubt.EMPTY), SWEEP),
    ],
)
def test_a_run_that_did_not_look_neither_clears_a_fault_nor_moves_the_blame(record, blind, fields):
    record(0)
    record(1, WRONG)
    record(2, blind, **fields)
    assert "Wrong since 0000001, 2026-03-02" in [remark.text for remark in record.net.remarks]
    record(3, WRONG, **SWEEP)
    assert [event for event in record.events if event[0] != "broken"] == [("wrong", 1)]
    record(4)
    assert (record.net.state, record.events[-1]) == ("steady", ("fixed", 4))


def test_a_fault_on_the_sweeps_own_inputs_outlasts_checks_that_lack_them(record):
    record(0, RIGHT_ON_ZEROS, **SWEEP)
    record(1)
    record(2, WRONG_ON_ZEROS, **SWEEP)
    record(3)
    assert record.net.remarks[0].text.startswith("Wrong since 0000000..0000002")
    assert record.net.marks[0].command is None  # a bisection would not feed zeros
    record(4, **SWEEP)
    assert record.events == [("wrong", 2), ("fixed", 4)]


def test_the_commit_that_an_unchecked_refresh_hid_is_among_the_suspects(record):
    record(0)
    record(1, UNCHECKED, **REFRESH)
    record(2, WRONG, **SWEEP)
    assert "--good 0000000 --bad 0000002" in record.net.marks[-1].command


def test_a_crash_and_the_wrong_results_after_it_are_two_events(record):
    for commit, head in enumerate([RIGHT, CRASH, WRONG, CRASH]):
        record(commit, head)
    assert record.events == [("broken", 1), ("wrong", 2), ("broken", 3)]
    assert [remark.state for remark in record.net.remarks] == ["broken", "wrong"]
    assert record.net.outdated_on is not None


@pytest.mark.parametrize(
    ("later", "state"),
    [
        ({}, "retired"),
        ({"suite": "pr"}, "steady"),
        ({"patterns": ("other",)}, "steady"),
        ({"shard": Shard(index=1, count=2), "total_cases": 2}, "steady"),
        ({"suite": "pr", "days": 15}, "stale"),
    ],
)
def test_a_case_is_retired_when_its_whole_suite_runs_without_it(record, later, state):
    record(0)
    record(1, models=["other"], **later)
    assert (record.net.state, record.net.outdated_on is None) == (state, state == "steady")


def test_commits_are_in_the_order_of_ancestry_and_those_aside_decide_nothing(record):
    record(2, **REFRESH)
    record(3)
    record(LOST, WRONG, ms=2)
    record(4)
    record(RELEASE, ms=2, **REFRESH)
    record(0, ms=2, **REFRESH)

    points = record.net.series.timeline.points

    assert [point.commit for point in points] == [MAIN[0], RELEASE, *MAIN[2:4], LOST, MAIN[4]]
    assert [point.aside for point in points if point.aside] == ["on another branch", "orphaned"]
    assert (record.net.state, record.net.drift, record.events) == ("steady", 0, [])


@pytest.mark.parametrize(("first", "against"), [(REFRESH, "the baseline"), ({}, "its best")])
def test_a_large_drop_outweighs_the_small_step_after_it(record, first, against):
    record(0, **first)
    for commit in range(1, 18):
        record(commit, ms=[1, 2, 2.04][commit // 6])
    (remark,) = record.net.remarks
    assert remark.text == f"-51.0% against {against}; -50.0% at 0000006, 2026-03-02"


def test_a_case_of_another_zoo_is_bisected_in_that_zoo(record):
    record(0)
    record(0, zoo="edge/models.yaml")
    record(1, WRONG, zoo="edge/models.yaml")
    wrong, *others = overviews(read_history(record.store, LINEAGE))
    assert {each.state for each in others} == {"steady"}
    assert "--model net-b1-fp32 --zoo edge/models.yaml" in wrong.marks[0].command


def test_measuring_an_old_commit_again_does_not_renew_a_retired_case(record):
    record(1)
    record(2, models=["other"])
    record(0, days=9)
    assert record.net.remarks[0].text == "Retired; last run on 2026-03-02"


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0)])
@pytest.mark.parametrize(("l2", "limit"), [(1e-5, 0.02), (0.01, 0.1)])
def test_an_error_that_leapt_stands_until_it_falls_or_is_allowed(record, order, l2, limit):
    half = {"rules": replace(RULES, l2=0.02)}
    history = [
        (with_error(l2=1e-5), {}),
        (with_error(l2=0.01, control=1e-5), {}),
        (with_error(l2=0.01, control=0.01), {}),
        (with_error(l2=0.01), REFRESH),
    ]
    for commit in order:
        record(commit, history[commit][0] | half, **history[commit][1])
    assert (record.net.state, record.events) == ("wrong", [("wrong", 1)])

    record(4, with_error(l2=l2) | {"rules": replace(RULES, l2=limit)})

    assert record.events == [("wrong", 1), ("fixed", 4)]


@pytest.mark.parametrize(("output", "events"), [("y", [("wrong", 1), ("fixed", 3)]), ("gone", [])])
def test_a_ruined_model_file_is_wrong_until_it_is_replaced(record, output, events):
    damage = (OutputError(name=output, problem="no longer depends on its inputs"),)
    record(0, {"model_sha256": "good"})
    record(1, {"model_sha256": "ruined"}, damage=damage)
    record(2, {"model_sha256": "ruined"}, **SWEEP)
    record(3, {"model_sha256": "mended"})
    assert record.events == events


def test_what_grew_in_a_soak_stands_until_another_soak(record):
    record(0, soaked(0), **SWEEP)
    record(2, soaked(2**24), **SWEEP)
    record(3)
    (remark,) = record.net.remarks
    assert remark.text.startswith("Growing since 0000000..0000002")
    assert remark.detail == "past its limit on soak_memory"
    record(4, soaked(0), **SWEEP)
    assert record.events == [("growing", 2), ("fixed", 4)]


def test_a_drop_that_came_with_a_new_driver_is_not_laid_to_the_commit_alone(record):
    record(0, **REFRESH)
    record(1, ms=2, environment=replace(MACHINE, driver="590"))
    assert record.net.remarks[0].text.endswith("when driver went from 580.65 to 590")


def test_a_noisy_runner_makes_few_cases_slower_and_hides_no_large_loss(record):
    record(0, **REFRESH)
    for commit in range(1, len(MAIN)):
        record(commit, models=["net"])
    series = record.net.series

    def states(loss, since):
        noisy = [flat("cpu", seed, len(MAIN)) for seed in range(100)]
        for rates in noisy:
            rates[since:] *= 1 - loss
        return [each.state for each in overviews([replace(series, rates=r) for r in noisy])]

    assert states(0, 0).count("slower") <= 10
    assert states(0.5, 15).count("slower") >= 90
