"""The tuner against a scripted device: each candidate states its own time and error."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import pytest

from perfgate_engine import UnsupportedError
from perfgate_engine.options import Tuning
from perfgate_engine.tuning.cache import Cache
from perfgate_engine.tuning.candidates import Barred, Call, Exhausted, Family, numbered
from perfgate_engine.tuning.tuner import Tuner
from tests.engine.graphs import options_for, plan_of

STEP, OTHER_STEP = (plan_of(lambda b, n=n: b.matmul(b.x(n, 8), b.x(8, 8))).steps[0] for n in (4, 5))
WRONG = "wrong"


@dataclass
class ScriptedBench:
    """`script` has a time, WRONG or an exception for each candidate."""

    script: dict
    timed: list = field(default_factory=list)
    broken: bool = False

    def error(self, call):
        outcome = self.script[call.detail]
        if isinstance(outcome, BaseException):
            raise outcome
        return 0.5 if outcome == WRONG else 0.0

    def time_ms(self, call):
        self.timed.append(call.detail)
        return self.script[call.detail]

    def recover(self):
        if self.broken:
            raise RuntimeError("an illegal memory access was encountered")


def family(names, code="v1", quota=9):
    def build(number):
        if number >= len(names):
            raise Exhausted("no more")
        if names[number] == "barred":
            raise Barred
        if names[number] == "uncompilable":
            raise RuntimeError("ptxas: too much shared data\nand more")
        return Call(lambda addresses, workspace: None, detail=names[number])

    return Family("kernel", code, numbered(9), build, quota)


@pytest.fixture
def tune(tmp_path):
    def tune(script, step=STEP, machine="card", bench=None, tuning=Tuning.QUICK, **changes):
        options = options_for(tuning=tuning, cache_dir=tmp_path, on_tuning=tune.lines.append)
        tune.bench = bench or ScriptedBench(script)
        families = [family(list(script), **changes)]
        return Tuner(options, machine).choose(step, families, lambda: tune.bench, "1 of 1").detail

    tune.lines = []
    return tune


def test_the_fastest_wins_and_each_time_is_shown(tune):
    assert tune({"a": 0.002, "b": 0.001, "c": 0.003}) == "b"
    assert tune.lines[0].startswith("tuning 1 of 1: matmul")
    assert "#1: 1.0 us" in tune.lines[2] and "TFLOP/s" in tune.lines[2] and "GB/s" in tune.lines[2]


def test_a_wrong_candidate_is_never_timed(tune):
    assert tune({"a": 2, "b": WRONG}) == "a"
    assert tune.bench.timed == ["a"]
    assert "skipped, its result is off by 0.5" in tune.lines[2]


def test_candidates_that_fail_or_exhaust_the_device_are_listed_and_skipped(tune):
    script = {"uncompilable": 1, "greedy": MemoryError("out of memory"), "b": 3}
    assert tune(script) == "b"
    assert tune.lines[1:3] == [
        "  kernel: #0: skipped, ptxas: too much shared data",
        "  kernel: #1: skipped, out of memory",
    ]


def test_a_variant_that_the_options_rule_out_is_not_listed(tune):
    assert tune({"barred": 1, "b": 3}) == "b"
    assert not [line for line in tune.lines if "skipped" in line]


def test_results_so_far_survive_an_interrupted_search(tune):
    tune({"a": 2, "b": 1})
    with pytest.raises(KeyboardInterrupt):
        tune({"a": 2, "b": KeyboardInterrupt()}, step=OTHER_STEP)
    assert tune({"a": 1, "b": 2}) == "b"
    assert tune({"a": 1, "b": 2}, step=OTHER_STEP) == "a"


def test_a_poisoned_device_stops_the_search(tune):
    script = {"a": 1, "b": RuntimeError("launch failed")}
    with pytest.raises(RuntimeError, match="illegal memory access"):
        tune(script, bench=ScriptedBench(script, broken=True))


def test_a_side_whose_timings_would_pick_another_kernel_uses_the_shared_one(tune):
    assert tune({"a": 1.00, "b": 1.01}) == "a"
    assert tune({"a": 1.01, "b": 1.00}) == "a"
    assert tune.bench.timed == []


def test_two_sides_that_tune_at_once_settle_on_one_kernel(tune):
    class Overtaken(ScriptedBench):
        def time_ms(self, call):
            assert tune({"a": 1, "b": 2}) == "a"
            tune.bench = self
            return super().time_ms(call)

    script = {"a": 2, "b": 1}
    assert tune(script, bench=Overtaken(script)) == "a"


@pytest.mark.parametrize(
    "change", [{"code": "v2"}, {"machine": "other"}, {"step": OTHER_STEP}, {"quota": 2}]
)
def test_a_result_holds_only_for_its_problem_code_and_machine(tune, change):
    tune({"a": 1, "b": 2})
    assert tune({"a": 2, "b": 1}, **change) == "b"


def test_a_damaged_result_is_tuned_again(tune, tmp_path):
    tune({"a": 1, "b": 2})
    (entry,) = (tmp_path / "tuning").iterdir()
    entry.write_bytes(entry.read_bytes()[:-1] + b"1")
    assert tune({"a": 3, "b": 2, "c": 1}) == "c"
    assert tune({"a": 1, "b": 2, "c": 3}) == "c"


def test_the_quota_counts_only_candidates_that_work(tune):
    assert tune({"uncompilable": 1, "a": 3, "b": 2, "c": 1}, quota=2) == "b"


def test_without_tuning_the_first_that_builds_is_taken(tune):
    assert tune({"uncompilable": 1, "a": 3, "b": 2}, tuning=Tuning.OFF) == "a"
    assert tune.bench.timed == []


def test_where_nothing_runs_the_error_has_the_causes(tune):
    with pytest.raises(UnsupportedError, match=r"no GPU kernel runs matmul.*too much shared data"):
        tune({"uncompilable": 1})


def test_building_ahead_leaves_the_search_nothing_to_build(tmp_path):
    built, lines, real = [], [], family(["barred", "a", "b", "c"], quota=2)
    families = [replace(real, build=lambda n: built.append(n) or real.build(n))]
    tuner = Tuner(options_for(tuning=Tuning.QUICK, cache_dir=tmp_path, on_tuning=lines.append), "")

    tuner.build(STEP, families)
    assert (built, lines) == ([0, 1, 2], [])
    chosen = tuner.choose(STEP, families, lambda: ScriptedBench({"a": 2, "b": 1}), "1 of 1")
    tuner.build(STEP, [replace(families[0])])

    assert chosen.detail == "b"
    assert [number for number in built if number] == [1, 2]


def test_timing_waits_for_its_turn_and_a_recalled_choice_needs_none(tmp_path):
    bench, seen = ScriptedBench({"a": 2, "b": 1}), []
    options = options_for(
        tuning=Tuning.QUICK, cache_dir=tmp_path, before_timing=lambda: seen.append([*bench.timed])
    )

    for _ in range(2):
        Tuner(options, "").choose(STEP, [family(["a", "b"])], lambda: bench, "1 of 1")

    assert (seen, bench.timed) == ([[]], ["a", "b"])


def test_what_several_miss_at_once_is_made_once(tmp_path):
    made = []

    def make():
        made.append(time.sleep(0.1))
        return b"code"

    with ThreadPoolExecutor(4) as threads:
        found = threads.map(lambda _: Cache(tmp_path, "kernels").get_or_make("key", make), range(4))

    assert (list(found), len(made)) == ([b"code"] * 4, 1)
