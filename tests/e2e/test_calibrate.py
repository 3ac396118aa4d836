"""`perfgate calibrate`, and how it names what disturbs a runner."""

import subprocess
import sys
from dataclasses import replace

import pytest

from perfgate.cli.noise import format_noise
from perfgate.system.cpu_load import Load, Process, load_between, read_counters
from tests.bot.runs import MACHINE, run
from tests.e2e.project import prints, scripted, shell, wait_until


def calibrate(project, *arguments):
    return project.perfgate("calibrate", "--target", "cpu", *arguments)


def test_each_case_gets_its_noise_and_uncommitted_edits_are_on_both_sides(project):
    project.zoo(scripted("quiet", 5))
    project.commit()
    wanders = "n=$(($(cat ../n 2>/dev/null) + 1)); echo $n >../n; " + prints("1.'$((n * n % 7))'")
    project.zoo(
        scripted("quiet", 1), shell("loud", wanders), shell("broken", "echo no >&2; exit 1")
    )

    outcome = calibrate(project, "--pairs", 6)

    rows = {line.partition("-b1-")[0]: line.split()[1:] for line in outcome.stdout.splitlines()}
    assert outcome.code == 0
    assert rows["quiet"] == ["1,000", "6", "0.00%", "0", "of", "2", "3.0%", "3.1%", "3.0"]
    assert float(rows["loud"][2].rstrip("%")) > 5
    assert float(rows["loud"][-2].rstrip("%")) > 5
    assert "no" in rows["broken"]
    assert not (project.root / ".perfgate").exists()


def test_a_calibration_that_measured_nothing_exits_3(folder):
    folder.zoo(scripted("net", 1))
    outcome = calibrate(folder, "--budget", 0)
    assert outcome.code == 3
    assert "time ran out" in outcome.stdout


def test_every_kind_of_disturbance_is_named():
    card = replace(
        MACHINE, clocks_mhz=(1425, 1980), throttling=("power cap",), other_processes=("process 7",)
    )
    busy = Load(others=1.2, stolen=0.1, throttled=0.3, processes={"cc1 (9)": 0.9, "cron (3)": 0.0})
    idle = Load(others=0.02, stolen=0, throttled=0, processes={})

    text = format_noise(run(environment=card), {}, busy)

    for words in ("power cap", "1425 and 1980", "process 7", "cc1 (9) 90%.", "steal", "quota"):
        assert words in text
    assert format_noise(run(), {}, idle).endswith("Disturbances: none seen.")


@pytest.mark.skipif(sys.platform != "linux", reason="the counters are Linux's")
def test_a_busy_process_shows_in_the_load():
    before = read_counters()
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as spinner:
        try:
            name = f"sh ({spinner.pid})"
            wait_until(lambda: read_counters().processes[spinner.pid].used_s)
            load = load_between(before, read_counters())
        finally:
            spinner.kill()
    assert load.others >= load.processes[name] > 0


@pytest.mark.skipif(sys.platform != "linux", reason="the counters are Linux's")
def test_a_process_that_renames_itself_is_not_charged_its_whole_life():
    before = replace(read_counters(), clock_s=0, processes={7: Process("kworker/0:1-events", 90)})
    after = replace(before, clock_s=10, processes={7: Process("kworker/0:1-flush", 91)})
    assert load_between(before, after).processes == {"kworker/0:1-flush (7)": 0.1}
