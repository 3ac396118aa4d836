"""What the store keeps, pins and finds."""

from dataclasses import replace

import pytest

from perfgate.errors import UsageError
from perfgate.judge import accept, judge_runs
from perfgate.judge.lineage import Lineage
from perfgate.records import Failure, Library, Revision, RunKind, RunState, Shard
from perfgate.store import last_sweep, open_store, pinned_cases, recent_cases
from perfgate.store.baselines import environment_changes
from tests.bot.runs import (
    HEAD,
    MACHINE,
    NOON,
    RULES,
    acceptance_of,
    case,
    checked,
    observed,
    run,
    side,
    suite,
)

RUNNER = ("NVIDIA H200", "cuda")
CRASHED = side(failure=Failure(cause="crash"))
MERGE = Revision(commit="e" * 40)


@pytest.fixture
def store(tmp_path):
    with open_store(None, tmp_path, {}) as opened:
        yield opened


def refresh(latencies, **fields):
    cases = [
        case(model, base=None, head=side(observations=observed(*each)))
        for model, each in latencies.items()
    ]
    return judge_runs([run(*cases, kind=RunKind.BASELINE, base=None, **fields)])


def pinned(store, **filters):
    found = pinned_cases(store, **filters)
    return {each.case.model: round(each.latency(MACHINE).latency_ms, 3) for each in found}


def test_the_default_store_lies_beside_the_zoo_and_ignores_itself(store, tmp_path):
    assert (list(store.runs()), list(tmp_path.iterdir())) == ([], [])
    store.record(judge_runs([run(case(), runner="../../a: b")]))
    root = tmp_path / ".perfgate" / "store"
    assert (root / ".gitignore").read_text() == "*\n"
    assert [path.relative_to(root).parts[0] for path in tmp_path.rglob("*.json")] == ["runs"]


@pytest.mark.parametrize(
    "unfit",
    [
        run(case(), state=RunState.INTERRUPTED),
        run(state=RunState.RUNNER_BROKEN),
        run(case(), head=Revision(commit=HEAD, dirty=True)),
        run(case(head=CRASHED, base=CRASHED)),
        run(case(head=CRASHED, base=None), kind=RunKind.BASELINE),
    ],
)
def test_a_run_without_a_commits_results_is_not_kept(store, unfit):
    store.record(judge_runs([unfit]))
    assert list(store.runs()) == []


def test_a_merge_that_breaks_every_case_is_kept(store):
    store.record(judge_runs([run(case(head=CRASHED))]))
    assert len(list(store.runs())) == 1


def test_a_partial_refresh_moves_only_its_own_cases(store):
    store.record(refresh({"a": [1] * 5, "b": [2] * 5}))
    store.record(refresh({"a": [3] * 5}, minutes=1))
    assert pinned(store) == {"a": 3, "b": 2}


def test_a_disturbed_case_is_neither_pinned_nor_screened_against(store):
    store.record(refresh({"a": [1] * 5, "b": [1, 2] * 20}))
    assert pinned(store) == {"a": 1}
    assert [each.case.model for each in recent_cases(store, RUNNER, Lineage(tip=HEAD))] == ["a"]


@pytest.mark.parametrize("gate", [True, False])
def test_a_case_that_is_wrong_on_any_input_keeps_its_old_pin(store, gate):
    store.record(refresh({"net": [2] * 5}))
    checks, rules = checked() + checked(0.5, inputs="zeros"), replace(RULES, gate=gate)
    wrong = case(
        base=None, head=side(observations=observed(*[1] * 5), accuracy=checks, rules=rules)
    )
    store.record(judge_runs([run(wrong, kind=RunKind.BASELINE, minutes=1)]))
    assert pinned(store) == {"net": 2}


def test_recording_merges_leaves_the_pin_alone(store):
    store.record(refresh({"net": [1] * 5}))
    store.record(judge_runs([run(case(change=-0.01), head=MERGE, minutes=1)]))
    assert pinned(store) == {"net": 1}


def test_a_merged_acceptance_moves_only_the_cases_that_it_covers(store):
    store.record(refresh({model: [1] * 5 for model in ("accepted", "worse", "other")}))
    acceptance = acceptance_of(case("accepted", -0.2), case("worse", -0.1))
    merge = run(*(case(model, -0.2) for model in ("accepted", "worse", "other")), minutes=1)
    store.record(judge_runs([replace(merge, head=MERGE)]), [acceptance])
    assert pinned(store) == {"accepted": 1.25, "worse": 1, "other": 1}
    assert next(store.pins()).acceptances == (acceptance,)


@pytest.mark.parametrize(("merged", "ms"), [(-0.02, 1.02), (-0.029, 1)])
def test_a_merged_acceptance_of_the_suite_moves_all_its_cases(store, merged, ms):
    store.record(refresh({f"m{number}": [1] * 5 for number in range(6)}))
    merge = run(*suite(merged), head=MERGE, minutes=1)
    store.record(judge_runs([merge]), [acceptance_of(*suite(-0.02))])
    assert list(pinned(store).values()) == pytest.approx([ms] * 6, abs=1e-3)


@pytest.mark.parametrize("zoos", [1, 2])
@pytest.mark.parametrize(("rest", "ms"), [(-0.007, 1), (-0.02, 1.02)])
def test_a_suite_that_is_slower_only_through_a_row_keeps_its_other_pins(store, zoos, rest, ms):
    cases = case("slow", -0.2), *suite(rest)
    store.record(refresh({each.model: [1] * 5 for each in cases}))
    beside = [run(*(case(f"other{n}") for n in range(40)), zoo="b.yaml", head=MERGE)][: zoos - 1]
    shown = judge_runs([run(*cases, head=MERGE, minutes=1), *beside])
    acceptance = accept(shown, pull_request=7, commit=HEAD, author="ada", reason="exact", at=NOON)
    store.record(shown, [acceptance])
    assert shown.overall.status == "slower"
    expected = {"slow": 1.25} | {f"m{number}": ms for number in range(6)}
    assert pinned(store) == pytest.approx(expected, abs=1e-3)


def test_a_pin_outside_the_ancestry_is_not_found(store):
    store.record(refresh({"a": [2] * 5}))
    store.record(refresh({"a": [1] * 5}, head=MERGE, minutes=1))
    assert pinned(store, past=Lineage(tip=HEAD)) == {"a": 2}


def test_stored_runs_and_sweeps_are_found_by_ancestry_and_not_by_time(store):
    past = Lineage(tip=MERGE.commit, parents={MERGE.commit: (HEAD,)})
    for minutes, (head, l2) in enumerate([(MERGE, 1e-6), (Revision(commit=HEAD), 1)]):
        swept = case(head=side(accuracy=checked(l2)))
        store.record(judge_runs([run(swept, kind=RunKind.SWEEP, head=head, minutes=minutes)]))
    assert next(recent_cases(store, RUNNER, past)).run.head == MERGE
    assert last_sweep(store, RUNNER, past).failing == ()


def test_host_clock_and_memory_do_not_split_a_history(store):
    twin = replace(MACHINE, host="gpu-2", clocks_mhz=(1400, 1700), memory_bytes=2**37 - 2**22)
    store.record(judge_runs([run(case(), id="one")]))
    store.record(judge_runs([run(case(), id="twin", environment=twin, minutes=1)]))
    store.record(judge_runs([run(case(), id="other", runner="NVIDIA  H200")]))
    assert [each.id for each in store.runs(RUNNER)] == ["twin", "one"]
    assert environment_changes(MACHINE, twin) == ()


def test_a_new_driver_or_library_version_is_an_environment_change():
    libraries = (Library(name="cudnn", version="9.20"), Library(name="extra", version="1"))
    assert environment_changes(MACHINE, replace(MACHINE, driver="590", libraries=libraries)) == (
        "driver went from 580.65 to 590",
        "cudnn went from 9.19 to 9.20",
    )


def test_the_last_sweep_joins_its_shards_and_forgets_older_failures(store):
    def sweep(model, l2, index, minutes):
        swept = case(model, base=None, head=side(accuracy=checked(l2)))
        shard = Shard(index=index, count=2)
        return run(swept, kind=RunKind.SWEEP, shard=shard, minutes=minutes)

    assert last_sweep(store, RUNNER) is None
    store.record(judge_runs([sweep("a", 1e-6, 1, 0), sweep("b", 1, 2, 1)]))
    store.record(judge_runs([sweep("a", 1, 1, 2), sweep("b", 1e-6, 2, 3)]))
    assert last_sweep(store, RUNNER).failing == ("a-b1-fp32",)
    store.record(judge_runs([sweep("b", 1e-6, 2, 4)]))  # one shard is run again
    assert last_sweep(store, RUNNER).failing == ("a-b1-fp32",)


def test_a_damaged_run_is_skipped_by_name_and_a_newer_format_is_refused(store, tmp_path):
    store.record(judge_runs([run(case(), id="sound")]))
    store.record(judge_runs([run(case(), id="torn", minutes=1)]))
    (torn,) = tmp_path.rglob("*torn.json")
    torn.write_bytes(torn.read_bytes()[:100])
    assert [each.id for each in store.runs()] == ["sound"]
    assert torn.name in store.skipped[0]
    torn.write_text('{"version": 2}')
    with pytest.raises(UsageError, match="format version 2"):
        list(store.runs())
