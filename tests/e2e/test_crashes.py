"""A side that is killed once gets another try, and its row says so."""

import pytest

from tests.e2e.engines import copy_engine, plant
from tests.e2e.models import dense
from tests.e2e.project import prints, shell


def start(project, tmp_path, victim, when, death="kill -9 $$", head_ms=1):
    """The command dies on `victim`'s calls whose number passes the test `when`."""
    calls = tmp_path / "calls"
    dies = f"[ $(cat side) = {victim} ] && echo >> {calls} && [ $(wc -l < {calls}) {when} ]"
    project.zoo(shell("m", f"if {dies}; then {death}; fi; . ./time.sh"))
    project.write("side", "base")
    project.write("time.sh", prints(1))
    project.branch()
    project.write("side", "head")
    project.write("time.sh", prints(head_ms))


@pytest.mark.parametrize("victim", ["base", "head"])
@pytest.mark.parametrize("death", ["kill -9 $$", "exit 139"], ids=["signal", "through a shell"])
def test_one_killed_call_needs_a_look_and_the_rate_is_still_judged(
    project, tmp_path, victim, death
):
    start(project, tmp_path, victim, "-eq 2", death)

    checked = project.check()

    assert (checked.gate, checked.speeds) == (("review", 0), {"m": "unchanged"})
    assert f"{victim} crashed in 1 of 2 attempts" in checked.markdown
    assert "Read the crash's log" in checked.stdout


@pytest.mark.parametrize(("when", "death"), [("-ge 2", "kill -9 $$"), ("-eq 2", "exit 1")])
def test_a_second_crash_or_an_error_of_heads_own_is_red(project, tmp_path, when, death):
    start(project, tmp_path, "head", when, death)

    checked = project.check()

    assert (checked.gate, checked.speeds) == (("fail", 1), {"m": "error"})


@pytest.mark.parametrize(("when", "pairs"), [("-eq 8", 8), ("-ge 8", 7), ("-ge 4", 3)])
def test_pairs_count_though_the_base_dies_after_them(project, tmp_path, when, pairs):
    start(project, tmp_path, "base", when, head_ms=4)

    checked = project.check()

    speed = checked.row("m")["speed"]
    assert (checked.gate, speed["status"], speed["pairs"]) == (("fail", 1), "slower", pairs)


@pytest.mark.integration
def test_a_worker_that_crashes_once_is_started_again(project, tmp_path):
    copy_engine(project)
    project.write("m.onnx", dense())
    project.zoo({"name": "m", "source": "m.onnx", "threshold": "90%"})
    project.branch()
    mark = f"pathlib.Path({str(tmp_path / 'mark')!r})"
    plant(project, on_compile=f"{mark}.exists() or ({mark}.touch(), os.abort())")

    checked = project.check()

    assert (checked.gate, checked.accuracies) == (("review", 0), {"m": "pass"})
    assert "head crashed in 1 of 2 attempts: the worker crashed" in checked.report["reasons"][0]
