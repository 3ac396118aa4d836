"""What a change costs besides its rate, with no threshold in the zoo."""

import sys
from textwrap import dedent, indent

import pytest

from tests.e2e.engines import copy_engine
from tests.e2e.models import dense
from tests.e2e.project import scripted

HOLD = "held = b'x' * ({} << 20); print('{{\"latency_ms\": 1}}')"


@pytest.fixture
def engine(project):
    copy_engine(project)
    project.write("m.onnx", dense())
    project.zoo({"name": "m", "source": "m.onnx", "threshold": "90%"})
    project.branch()
    return project


def before(project, method, code):
    """Run `code` first in that method of the engine's instances. `kept` is a list to use."""
    edit = f"\n\ndef _planted(self, *given, real=Instance.{method}, kept=[]):\n"
    edit += indent(dedent(code), "    ")
    edit += f"\n    return real(self, *given)\n\n\nInstance.{method} = _planted\n"
    with (project.root / "engine/perfgate_engine/instance.py").open("a") as file:
        file.write(edit)


def past_limits(checked):
    return [cost["cost"] for cost in checked.row("m")["costs"] if cost["status"] != "moved"]


def sweep(project):
    return project.with_report(project.perfgate("sweep", "--target", "cpu", "--soak", 2))


@pytest.mark.integration
def test_slow_copies_fail_as_a_whole_call_though_the_rate_holds(engine):
    before(engine, "outputs", "time.sleep(0.005)")

    checked = engine.check()

    assert (checked.gate, past_limits(checked)) == (("fail", 1), ["whole_call"])
    assert checked.speeds == {"m": "unchanged"}
    assert "Find what slows the way of inputs in and outputs out" in checked.markdown


def test_a_leak_fails_the_sweep(engine):
    before(engine, "write", "kept.append(b'x' * 16384)")

    swept = sweep(engine)

    assert (swept.gate, past_limits(swept)) == (("fail", 1), ["soak_memory"])


@pytest.mark.integration
def test_a_leak_that_shows_while_timing_fails_the_check(engine):
    before(engine, "launch", "kept.append(b'x' * 16384)")

    checked = engine.check()

    assert checked.gate == ("fail", 1) and "soak_memory" in past_limits(checked)
    assert [len(checked.measured("m")[role]["soaks"]) for role in ("base", "head")] == [1, 3]


@pytest.mark.integration
def test_an_engine_that_slows_with_age_fails_the_sweep(engine):
    before(engine, "write", "kept.append(0)\nif len(kept) > 600: time.sleep(0.005)")

    swept = sweep(engine)

    assert (swept.gate, past_limits(swept)) == (("fail", 1), ["soak_time"])


@pytest.mark.integration
def test_an_engine_that_slows_with_age_fails_the_check(engine):
    before(engine, "write", "kept.append(0)\nif len(kept) > 1500: time.sleep(0.005)")

    checked = engine.check()

    assert (checked.gate, past_limits(checked)) == (("fail", 1), ["soak_time"])


def test_changed_code_is_soaked_on_its_quickest_case_alone(engine):
    batches = {"long": 16384, "short": 1}
    same = {"source": "m.onnx", "threshold": "90%"}
    engine.zoo(*({"name": name, "batch": batch, **same} for name, batch in batches.items()))
    before(engine, "write", "pass")

    checked = engine.check()

    assert checked.report["verdict"] != "fail"
    assert checked.measured("short")["head"]["soaks"][0]["calls"] > 1000
    assert not checked.measured("long")["head"].get("soaks")


def test_a_changed_model_on_the_same_code_is_not_soaked(engine):
    engine.write("m.onnx", dense(seed=1))

    assert not engine.check().measured("m")["head"].get("soaks")


def test_the_real_engine_grows_in_neither(engine):
    swept = sweep(engine)

    assert past_limits(swept) == []
    assert swept.measured("m")["head"]["soaks"][0]["calls"] > 100


@pytest.mark.parametrize(
    ("mib", "keys", "verdict"),
    [(90, {}, "pass"), (300, {}, "fail"), (90, {"thresholds": {"peak_memory": "10%"}}, "fail")],
)
def test_a_commands_peak_memory_is_its_own_and_gates(project, mib, keys, verdict):
    project.zoo({"name": "m", "backend": {"command": [sys.executable, "-S", "run.py"]}, **keys})
    project.write("run.py", HOLD.format(60))
    project.branch()
    project.write("run.py", HOLD.format(mib))

    checked = project.check()

    (cost,) = checked.row("m")["costs"]
    assert (checked.report["verdict"], cost["cost"]) == (verdict, "peak_memory")
    assert (cost["head"] - cost["base"]) / 2**20 == pytest.approx(mib - 60, abs=3)


def test_a_threshold_on_a_cost_that_a_command_lacks_is_refused(folder):
    folder.zoo(scripted("m", 1, thresholds={"p99": "20%"}))

    outcome = folder.perfgate("check", "--target", "cpu")

    assert outcome.code == 2
    assert "thresholds.p99 would do nothing" in outcome.stderr
