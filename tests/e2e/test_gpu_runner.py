"""What `check` does on a GPU runner, shown with a stand-in for NVIDIA's driver."""

import os
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest
from filelock import FileLock

from tests.e2e import models
from tests.e2e.engines import copy_engine, plant
from tests.e2e.project import scripted

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="the stand-in needs a C compiler")

DRIVER = """
#include <string.h>
int cuInit(unsigned flags) { return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int size, int device) { strcpy(name, "Test Card"); return 0; }
int cuDeviceGetUuid(char *uuid, int device) { memcpy(uuid, UUID, 16); return 0; }
"""


@pytest.fixture
def lock(tmp_path, monkeypatch):
    """Installs the driver, and gives the lock of its one card."""
    identity = uuid.uuid4().hex[:16]
    library = tmp_path / "libcuda.so.1"
    build = ["cc", "-shared", "-fPIC", "-xc", f'-DUUID="{identity}"', "-o", library, "-"]
    subprocess.run(build, input=DRIVER, text=True, check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    path = Path(f"/tmp/perfgate-GPU-{uuid.UUID(bytes=identity.encode())}.lock")
    yield FileLock(path)
    path.unlink(missing_ok=True)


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


def test_one_side_tunes_first_and_quiet_pairs_reuse_their_processes(
    folder, lock, monkeypatch, tmp_path
):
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
    assert events[:8] == ("compiles", "loaded", "compiles", *["loaded"] * 5)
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
