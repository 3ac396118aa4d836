"""Stored runs as a series for each case."""

import math
from dataclasses import replace

import pytest

from perfgate.errors import UsageError
from perfgate.judge import judge_runs
from perfgate.judge.lineage import Lineage
from perfgate.records import Failure, Revision, RunKind, Shard
from perfgate.store import open_store
from perfgate.store.history import read_history
from tests.bot.runs import MACHINE, case, checked, observed, run, side

OTHER = Revision(commit="e" * 40)


@pytest.fixture
def store(tmp_path):
    with open_store(str(tmp_path), tmp_path, {}) as opened:
        yield opened


def record(store, *runs):
    for minutes, each in enumerate(runs):
        started_at = each.started_at.replace(minute=minutes)
        store.record(judge_runs([replace(each, started_at=started_at)], partial=True))


def alone(*latencies_ms, model="net", **fields):
    return case(model, base=None, head=side(observations=observed(*latencies_ms), **fields))


def test_runs_of_one_commit_pool_into_a_rate_with_its_interval(store):
    record(
        store,
        run(alone(1, 1.1), shard=Shard(index=1, count=2)),
        run(alone(2, accuracy=checked(3e-6)), head=OTHER),
        run(alone(5, model="other"), shard=Shard(index=2, count=2)),
        run(alone(1 / 1.1)),
    )
    net, other = read_history(store, Lineage())
    assert (net.places.tolist(), other.places.tolist()) == ([0, 1], [0])
    assert net.rates == pytest.approx([1000, 500])
    assert net.margins == pytest.approx(
        [4.303 * math.log(1.1) / 3**0.5, math.nan], 1e-3, nan_ok=True
    )
    assert net.errors.tolist() == [1e-6, 3e-6]


def test_a_new_driver_is_a_new_point_and_another_device_a_new_series(store):
    record(
        store,
        run(alone(*[1] * 5), kind=RunKind.BASELINE),
        run(alone(1), environment=replace(MACHINE, host="twin")),
        run(alone(9), environment=replace(MACHINE, device="NVIDIA L4")),
        run(alone(2), environment=replace(MACHINE, driver="590")),
    )
    h200, l4 = read_history(store, Lineage())
    changes = [point.environment_changes for point in h200.timeline.points]
    assert changes == [(), ("driver went from 580.65 to 590",)]
    assert (h200.pins, l4.pins, len(l4.places)) == ((0,), (), 1)


def test_a_wrong_or_broken_commit_has_its_reason(store):
    broken = case(head=side(failure=Failure(cause="crash")))
    record(store, run(alone(1, accuracy=checked(0.5))), run(broken, case("b"), head=OTHER))
    _, net = read_history(store, Lineage())
    assert net.checks.wrong == {0: {"seed 0": "output y has L2 error 0.5 (limit 0.0001)"}}
    assert net.crashes == {1: "crash"}
    assert math.isnan(net.rates[1])


@pytest.mark.parametrize(
    ("file", "limit"), [({"quantisation": "static"}, 0.04), ({"half_float": "fp16"}, 0.02)]
)
def test_a_file_that_rounds_is_held_to_the_same_limits_as_in_its_report(store, file, limit):
    def off_by(l2):
        (check,) = checked(l2)
        return alone(1, accuracy=(replace(check, **file),))

    record(store, run(off_by(0.014)), run(off_by(0.05), head=OTHER))
    (net,) = read_history(store, Lineage())
    assert net.checks.wrong == {1: {"seed 0": f"output y has L2 error 0.05 (limit {limit})"}}
    assert net.rules.l2 == limit


def test_a_damaged_run_is_skipped_and_a_newer_format_refused(store, tmp_path):
    record(store, run(case()), run(case(), head=OTHER))
    file = min(tmp_path.rglob("*.json"))
    sound = file.read_text()
    for damaged in (sound[:-9], sound.replace('"latencies_ms":[1.0]', '"latencies_ms":[NaN]')):
        file.write_text(damaged)
        assert [len(each.places) for each in read_history(store, Lineage())] == [1]
        assert file.name in store.skipped.pop()
    file.write_text(sound.replace('"version":1,', '"version":2,', 1))
    with pytest.raises(UsageError, match="upgrade perfgate"):
        read_history(store, Lineage())
