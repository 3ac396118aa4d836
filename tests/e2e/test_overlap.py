"""Cases that share a GPU runner. The cards are stand-ins, and the engine notes when it uses one."""

import json
import os
import signal
import sys
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import pytest

from tests.e2e import models
from tests.e2e.cards import cards, needs_compiler
from tests.e2e.engines import copy_engine, plant
from tests.e2e.project import is_running, prints, shell, wait_until

__all__ = ["cards"]
pytestmark = [needs_compiler, pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")]

NOTING = """
import contextlib, json, os, time

@contextlib.contextmanager
def using(kind):
    start = time.monotonic()
    yield
    use = [kind, os.environ.get("CASE"), os.environ.get("CUDA_VISIBLE_DEVICES"), os.getpid()]
    with open(os.environ["DIARY"], "a") as diary:
        print(json.dumps([*use, start, time.monotonic()]), file=diary)

def check_device(target):
    with using("context"):
        if os.environ.get("CUDA_VISIBLE_DEVICES") == os.environ.get("BROKEN", "none"):
            raise DeviceError("it fell off the bus")
        time.sleep(0.1)
"""
METHODS = """
def __init__(self, real):
    self.real = real
    with using("load"):
        exec(os.environ.get("ON_LOAD", ""))
    if not os.path.exists(tuned := os.environ["DIARY"] + os.environ["CASE"]):
        open(tuned, "w").close()
        before_timing()
        with using("tuning"):
            time.sleep(0.3)

def launch(self):
    with using("burst" if sys._getframe(1).f_code.co_name == "burst" else "run"):
        time.sleep(0.015)
        self.real.launch()
"""
ON_COMPILE = """
global before_timing
before_timing, options["target"] = options["before_timing"], "cpu"
with using("plan"):
    time.sleep(0.2)
"""


@dataclass
class Use:
    kind: str
    case: str
    card: str
    pid: int
    start: float
    end: float


@pytest.fixture
def diary(folder, tmp_path, monkeypatch):
    """Gives the project an engine that writes it, and returns a function that reads it."""
    copy_engine(folder)
    with (folder.root / "engine/perfgate_engine/__init__.py").open("a") as file:
        file.write(NOTING)
    plant(folder, METHODS, on_compile=ON_COMPILE)
    monkeypatch.setenv("PYTHONPATH", str(folder.root / "engine"), prepend=os.pathsep)
    monkeypatch.setenv("DIARY", str(file := tmp_path / "diary"))
    file.touch()
    folder.write("m.onnx", models.dense())
    return lambda: [Use(*json.loads(line)) for line in file.read_text().splitlines()]


def entry(name, **env):
    return {"name": name, "source": "m.onnx", "threshold": "90%", "env": {"CASE": name, **env}}


def clashes(uses):
    """The kinds of work that two cases did at one moment."""
    return {
        tuple(sorted((a.kind, b.kind)))
        for a, b in combinations(uses, 2)
        if a.case != b.case and a.start < b.end and b.start < a.end
    }


def span(uses, case):
    own = [use for use in uses if use.case == case and use.kind != "plan"]
    return Use("span", case, "", 0, own[0].start, own[-1].end)


@pytest.mark.integration
def test_cases_overlap_but_nothing_touches_a_card_that_is_timed_or_tuned(folder, cards, diary):
    cards("Card")
    folder.zoo(*map(entry, "abc"))

    checked = folder.check("--no-shortcut", target="cuda")

    assert checked.speeds == dict.fromkeys("abc", "unchanged")
    assert checked.accuracies == dict.fromkeys("abc", "pass")
    uses = diary()
    assert clashes([span(uses, case) for case in "abc"])
    on_card = clashes([use for use in uses if use.kind != "plan"])
    assert not {"burst", "tuning"} & {kind for clash in on_card for kind in clash}


@pytest.mark.integration
def test_each_case_keeps_both_sides_on_one_of_the_idle_cards_that_are_alike(
    folder, cards, diary, monkeypatch
):
    first, _, capped, busy, locked, broken, spare = cards("Card", "Other", *["Card"] * 5)
    capped.watts, busy.users = 300, (7,)
    monkeypatch.setenv("BROKEN", broken.id)
    folder.zoo(*map(entry, "abc"))

    with locked.lock:
        checked = folder.check("--no-shortcut", target="cuda")

    used = {(use.case, use.card) for use in diary() if use.case}
    assert used == {("a", first.id), ("b", spare.id), ("c", first.id)}
    assert checked.gate == ("pass", 0)
    assert checked.run["runner"] == "Card"
    assert checked.run["environment"]["clocks_mhz"] == [first.clock_mhz, spare.clock_mhz]
    assert f"Leaving out {broken.id}" in checked.stderr


@pytest.mark.integration
@pytest.mark.parametrize("command", ["sweep --soak 0", "check --baseline stored"])
def test_rates_that_meet_stored_ones_come_from_device_0_one_case_at_a_time(
    project, cards, diary, command
):
    _, second = cards("Card", "Card")
    project.zoo(*map(entry, "ab"))
    project.branch()

    project.perfgate(*command.split(), "--target", "cuda")

    uses = [use for use in diary() if use.case]
    assert {(use.case, use.card) for use in uses} == {("a", None), ("b", None)}
    assert not clashes(uses)
    assert not second.lock_file.exists()


@pytest.mark.integration
def test_a_program_of_the_users_has_the_whole_machine(folder, cards, diary):
    cards("Card")
    note = "import perfgate_engine as e\nwith e.using('command'): e.time.sleep(0.2)"
    script = f'"$PYTHON" -c "{note}"; {prints(1)}'
    command = shell("own", script, env={"CASE": "own", "PYTHON": sys.executable})
    folder.zoo(entry("a"), command, entry("b"))

    checked = folder.check(target="cuda")

    assert checked.speeds["own"] == "unchanged"
    assert not any("command" in clash for clash in clashes(diary()))


@pytest.mark.integration
def test_cases_that_do_not_fit_on_the_card_together_take_turns(folder, cards, diary):
    (card,) = cards("Card")
    card.free_bytes = 3 << 30
    folder.zoo(*map(entry, "ab"))

    checked = folder.check("--no-shortcut", target="cuda")

    assert checked.gate == ("pass", 0)
    uses = diary()
    pids = {use.pid for use in uses if use.case}
    lives = [[use for use in uses if use.pid == pid and use.kind != "plan"] for pid in pids]
    assert not clashes([span(life, life[0].case) for life in lives])


@pytest.mark.integration
def test_a_case_that_finds_the_card_full_gets_all_of_it_and_still_interleaves(
    folder, cards, diary, tmp_path
):
    cards("Card")
    mark = str(tmp_path / "failed")
    once = f"if not os.path.exists({mark!r}): open({mark!r}, 'w'); raise MemoryError('full')"
    folder.zoo(entry("a", ON_LOAD=once), entry("b"))

    checked = folder.check("--no-shortcut", target="cuda")

    assert Path(mark).exists()
    assert checked.gate == ("pass", 0)
    assert checked.measured("a")["pairs"][0].get("interleaved", True)


@pytest.mark.integration
def test_a_signal_stops_all_cases_and_leaves_a_report(folder, cards, diary):
    cards("Card")
    folder.zoo(*(entry(name, ON_LOAD="time.sleep(600)") for name in "abc"))

    with folder.spawn("check", "--target", "cuda") as process:
        wait_until(lambda: any(use.kind == "context" and use.case for use in diary()))
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=7)

    assert process.returncode == 3
    report = json.loads((folder.root / "reports/latest/report.json").read_bytes())
    assert report["runs"][0]["state"] == "interrupted"
    assert not any(is_running(use.pid) for use in diary())


@pytest.mark.integration
def test_a_wait_that_both_sides_share_does_not_dilute_a_longer_load(project, cards, diary):
    cards("Card")
    project.zoo(entry("a", ON_LOAD="time.sleep(6)"))
    project.branch()
    project.zoo(entry("a", ON_LOAD="time.sleep(8)"))

    measured = project.check("--budget", 1, target="cuda").measured("a")

    base_s, head_s = (measured[side]["usages"][0]["compile_s"] for side in ("base", "head"))
    assert base_s < 6 and head_s > base_s + 1
