"""What `check` does on a GPU runner, shown with a stand-in for NVIDIA's driver."""

import os

import pytest

from tests.e2e import models
from tests.e2e.cards import cards, needs_compiler
from tests.e2e.engines import copy_engine, plant
from tests.e2e.project import scripted

__all__ = ["cards"]
pytestmark = needs_compiler


@pytest.fixture
def lock(cards):
    (card,) = cards("Test Card")
    return card.lock


def install_engine(project, monkeypatch, check_device):
    """Make the project's engine the installed one too, with this body for `check_device`."""
    with (project.root / "engine/perfgate_engine/__init__.py").open("a") as file:
        file.write(f"\ndef check_device(target):\n    {check_device}\n")
    monkeypatch.setenv("PYTHONPATH", str(project.root / "engine"), prepend=os.pathsep)
    project.write("m.onnx", models.dense())
    project.zoo({"name": "m", "source": "m.onnx", "threshold": "90%"})


def test_a_job_waits_for_the_one_that_has_the_card(folder, lock):
    folder.zoo(scripted("model", 1))

    lock.acquire()
    with folder.spawn("check", "--target", "cuda") as process:
        first_line = process.stderr.readline()
        lock.release()
        process.communicate(timeout=60)

    assert "Waiting for another perfgate job to finish with the Test Card" in first_line
    assert process.returncode == 0


def test_a_card_that_cannot_run_the_engine_is_exit_3_and_is_unlocked(folder, lock, monkeypatch):
    copy_engine(folder)
    install_engine(folder, monkeypatch, "raise DeviceError('install the cuda extra')")

    checked = folder.check(target="cuda")

    assert checked.gate == ("fail", 3)
    assert checked.run["runner"] == "Test Card"
    assert "install the cuda extra" in checked.stderr
    lock.acquire(blocking=False)


def test_quiet_pairs_reuse_their_processes(folder, lock, monkeypatch, tmp_path):
    diary = tmp_path / "diary"
    copy_engine(folder)
    plant(
        folder,
        f"""
        def __init__(self, real):
            self.real = real
            print("loaded", os.getpid(), file=open({str(diary)!r}, "a"), flush=True)

        def launch(self):
            time.sleep(0.005)
            self.real.launch()
        """,
        on_compile=f"""
        print("compiles", os.getpid(), file=open({str(diary)!r}, "a"), flush=True)
        options["target"] = "cpu"
        """,
    )
    install_engine(folder, monkeypatch, "pass")

    checked = folder.check("--no-shortcut", target="cuda")

    events, pids = zip(*map(str.split, diary.read_text().splitlines()), strict=True)
    assert events[:8] == ("compiles", "compiles", *["loaded"] * 6)
    assert len(set(pids[:8])) == 2
    assert checked.speeds == {"m": "unchanged"}


def test_a_check_shows_that_tuning_goes_on_without_a_flood(folder):
    copy_engine(folder)
    plant(folder, on_compile="for n in range(500): options['on_tuning'](f'candidate {n}')")
    folder.write("m.onnx", models.dense())
    folder.zoo({"name": "m", "source": "m.onnx", "threshold": "90%"})

    shown = folder.check().stderr

    assert "candidate 0" in shown and shown.count("candidate") < 10


def test_a_sweep_without_a_baseline_takes_one_process_for_a_case(
    folder, lock, monkeypatch, tmp_path
):
    diary = tmp_path / "diary"
    copy_engine(folder)
    plant(
        folder,
        on_compile=f"""
        print(os.getpid(), file=open({str(diary)!r}, "a"), flush=True)
        options["target"] = "cpu"
        """,
    )
    install_engine(folder, monkeypatch, "pass")

    head = folder.with_report(folder.perfgate("sweep", "--target", "cuda", "--soak", 0)).measured(
        "m"
    )["head"]

    assert (len(head["observations"]), len(head["accuracy"])) == (3, 8)
    assert len(diary.read_text().split()) == 1


def on_provider(name, device_id, **keys):
    """It fails for want of that provider, once its card has been claimed."""
    options = {"provider": "cuda", "provider_options": {"device_id": device_id}}
    return {"name": name, "source": "m.onnx", "backend": "onnxruntime", "options": options, **keys}


def test_the_lock_clocks_and_name_are_those_of_the_card_that_the_zoo_names(folder, cards):
    first, second = cards("First", "Second")
    folder.zoo(scripted("model", 1, env={"CUDA_VISIBLE_DEVICES": "1"}))

    run = folder.check(target="cuda").run

    assert (run["runner"], run["environment"]["clocks_mhz"]) == ("Second", [second.clock_mhz] * 2)
    assert (first.lock_file.exists(), second.lock_file.exists()) == (False, True)


def test_a_device_id_counts_among_the_visible_cards(folder, cards, monkeypatch):
    made = cards("First", "Second", "Third")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,0")
    folder.write("m.onnx", models.dense())
    folder.zoo(on_provider("m", "1"), on_provider("nowhere", 5))

    assert folder.check(target="cuda").run["runner"] == "First"
    assert [card.lock_file.exists() for card in made] == [True, False, False]


def test_a_case_on_another_kind_of_card_says_so(folder, cards):
    made = cards("First", "Second")
    folder.zoo(scripted("far", 1, env={"CUDA_VISIBLE_DEVICES": "1"}), scripted("near", 1))

    run = folder.check(target="cuda").run

    assert run["runner"] == "First" and "Run on Second: far." in run["notes"]
    assert all(card.lock_file.exists() for card in made)


def test_jobs_on_two_slices_of_one_card_do_not_wait_for_each_other(folder, cards, monkeypatch):
    taken, own = cards("Card slice", "Card slice")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", own.id)
    folder.zoo(scripted("model", 1))

    with taken.lock:
        checked = folder.check(target="cuda")

    assert checked.gate == ("pass", 0) and own.lock_file.exists()
    assert checked.run["environment"]["clocks_mhz"] == [own.clock_mhz] * 2
