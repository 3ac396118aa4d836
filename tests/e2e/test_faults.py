"""`check` when things go wrong around it: hangs, signals, a full disk, a broken GPU."""

import os
import resource
import signal

import pytest
from onnx import helper

from tests.e2e import models
from tests.e2e.engines import copy_engine, plant
from tests.e2e.project import Outcome, is_running, prints, scripted, shell, wait_until


def hangs(name, pid_file, **keys):
    """A command whose own child never ends, and ignores polite requests to."""
    script = 'trap "" INT TERM; sleep 600 & echo $! > "$PID.new"; mv "$PID.new" "$PID"; wait'
    return shell(name, script, env={"PID": str(pid_file)}, **keys)


def test_a_hang_on_head_is_an_error_the_others_finish_and_no_process_is_left(project, tmp_path):
    project.zoo(scripted("stuck", 1), scripted("fine", 1))
    project.branch()
    project.zoo(hangs("stuck", tmp_path / "pid", timeout=2), scripted("fine", 1))

    checked = project.check()

    assert checked.speeds == {"stuck": "error", "fine": "unchanged"}
    assert "timed out after 2 s" in checked.row("stuck")["speed"]["reason"]
    assert checked.gate == ("fail", 1)
    wait_until(lambda: not is_running(int((tmp_path / "pid").read_text())))


@pytest.mark.integration
def test_an_engine_that_hangs_on_head_leaves_no_worker_behind(project, tmp_path):
    copy_engine(project)
    project.write("m.onnx", models.dense())
    project.zoo({"name": "m", "source": "m.onnx", "accuracy": False}, scripted("fine", 1))
    project.branch()
    pid = tmp_path / "pid"
    plant(
        project,
        f"""
        def launch(self):
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            pathlib.Path({str(pid)!r}).write_text(str(os.getpid()))
            time.sleep(600)
        """,
    )
    stuck = {"name": "m", "source": "m.onnx", "accuracy": False, "timeout": 15}
    project.zoo(stuck, scripted("fine", 1))

    checked = project.check()

    assert (checked.speeds, checked.gate) == ({"m": "error", "fine": "unchanged"}, ("fail", 1))
    assert "timed out" in checked.row("m")["speed"]["reason"]
    assert not is_running(int(pid.read_text()))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_a_failing_report_and_no_process(project, tmp_path, scratch, stop):
    project.zoo(scripted("first", 1), scripted("second", 1))
    project.branch()
    assert project.check().gate == ("pass", 0)
    project.zoo(scripted("first", 1), hangs("second", tmp_path / "pid"))

    with project.spawn("check", "--target", "cpu") as process:
        wait_until((tmp_path / "pid").exists)
        process.send_signal(stop)
        stdout, stderr = process.communicate(timeout=7)

    checked = project.with_report(Outcome(process.returncode, stdout, stderr))
    assert checked.report["verdict"] == "fail"
    assert "interrupted" in checked.markdown
    wait_until(lambda: not is_running(int((tmp_path / "pid").read_text())))
    if stop != signal.SIGKILL:
        assert checked.code == 3
        assert checked.row("first")["speed"]["pairs"] == 1
        assert "Traceback" not in stderr
    else:
        assert list(scratch.iterdir())
        project.zoo(scripted("first", 1), scripted("second", 1))
        assert project.check().gate == ("pass", 0)
    assert not list(scratch.iterdir())


def test_a_command_that_floods_its_output_costs_one_row_and_a_short_log(project):
    project.zoo(scripted("loud", 1), scripted("fine", 1))
    project.branch()
    project.zoo(shell("loud", "yes out & yes err >&2", timeout=0.3), scripted("fine", 1))

    checked = project.check()

    assert checked.speeds == {"loud": "error", "fine": "unchanged"}
    assert len(checked.measured("loud")["head"]["failure"]["log"]) <= 65 * 1024


def test_two_checks_at_once_leave_each_others_checkouts_alone(project, tmp_path, scratch):
    waiting, go = tmp_path / "waiting", tmp_path / "go"
    script = f'touch "$WAITING"; until [ -e "$GO" ]; do sleep 0.05; done; {prints(1)}'
    project.zoo(shell("held", script, env={"WAITING": str(waiting), "GO": str(go)}))
    project.branch()
    project.zoo(scripted("held", 1), scripted("other", 1))

    with project.spawn("check", "--target", "cpu", "--model", "held") as first:
        try:
            wait_until(waiting.exists)
            second = project.check("--model", "other")
        finally:
            go.touch()
        stdout, stderr = first.communicate()

    assert second.speeds == {"other": "new"}
    assert project.with_report(Outcome(first.returncode, stdout, stderr)).speeds == {
        "held": "unchanged"
    }
    assert not list(scratch.iterdir())


@pytest.mark.integration
def test_checks_at_once_share_cold_caches_and_a_build(project, scratch):
    project.write("m.onnx", models.dense())
    project.zoo({"name": "m", "source": "m.onnx", "setup": [["sleep", "1"]]})
    project.branch()
    project.write("README", "changed")

    command = ("check", "--target", "cpu", "--budget", "0")
    processes = [project.spawn(*command) for _ in range(3)]
    printed = [process.communicate() for process in processes]

    for process, streams in zip(processes, printed, strict=True):
        checked = project.with_report(Outcome(process.returncode, *streams))
        assert (checked.code, checked.accuracies) == (0, {"m": "pass"}), checked.stderr
    assert not list(scratch.iterdir())


def check_with_room_for(project, file_bytes):
    """No file can grow past `file_bytes`, for perfgate or any of its children."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))

    with project.spawn("check", "--target", "cpu", "--budget", "0", preexec_fn=limit) as process:
        stdout, stderr = process.communicate()
    return Outcome(process.returncode, stdout, stderr)


@pytest.mark.integration
def test_a_disk_too_full_for_a_report_keeps_no_old_pass(folder, scratch):
    folder.zoo(scripted("model", 1))
    assert folder.check().gate == ("pass", 0)

    outcome = check_with_room_for(folder, 100)

    assert outcome.code == 3
    assert "cannot write the report" in outcome.stderr
    assert [path.name for path in (folder.root / "reports/latest").iterdir()] == [".gitignore"]
    assert not list(scratch.iterdir())


def grows(times):
    """A model whose output is `times` as large as its input."""
    return models.model([helper.make_node("Concat", ["x"] * times, ["y"], axis=0)])


@pytest.mark.parametrize(
    ("batch", "growth"),
    [
        pytest.param(4000, 1, id="inputs"),
        pytest.param(100, 40, id="outputs", marks=pytest.mark.integration),
    ],
)
def test_a_full_disk_is_a_broken_runner_and_no_error_that_the_base_shares(
    folder, scratch, batch, growth
):
    folder.write("m.onnx", grows(growth))
    folder.zoo({"name": "large", "source": "m.onnx", "batch": batch}, scripted("small", 1))

    checked = folder.with_report(check_with_room_for(folder, 100_000))

    assert checked.gate == ("fail", 3)
    assert "free some space" in checked.stderr.splitlines()[-1]
    assert "File too large" in checked.markdown
    assert not list(scratch.iterdir())


@pytest.mark.integration
def test_a_disk_too_full_for_the_bases_copy_stops_with_the_cause(project, scratch):
    project.zoo(scripted("model", 1))
    project.write("large.bin", bytes(200_000))
    project.branch()
    assert project.check().gate == ("pass", 0)
    project.write("README", "changed")

    outcome = check_with_room_for(project, 100_000)

    assert outcome.code == 3
    assert "File size limit exceeded" in outcome.stderr
    assert not list(scratch.iterdir())


@pytest.mark.integration
def test_a_device_error_that_poisons_its_process_reaches_no_other_case_or_side(project):
    names = ("before", "poisons", "after")
    copy_engine(project)
    for name in names:
        project.write(f"{name}.onnx", models.dense())
    project.zoo(*({"name": name, "source": f"{name}.onnx"} for name in names))
    project.branch()
    plant(
        project,
        """
        def synchronize(self):
            if sys.is_poisoned:
                raise RuntimeError("CUDA_ERROR_ILLEGAL_ADDRESS")

        def close(self):
            time.sleep(600 * sys.is_poisoned)
        """,
        on_compile='sys.is_poisoned = getattr(sys, "is_poisoned", 0) or "poisons.onnx" in model',
    )

    checked = project.check("--budget", "0")

    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in checked.row("poisons")["speed"]["reason"]
    assert checked.measured("poisons")["base"]["failure"] is None
    assert checked.accuracies == {"before": "pass", "poisons": "skipped", "after": "pass"}
    assert checked.gate == ("fail", 1)


@pytest.mark.integration
def test_an_engines_workers_and_their_files_go_with_a_killed_check(project, tmp_path, scratch):
    copy_engine(project)
    project.write("m.onnx", models.dense())
    project.zoo({"name": "m", "source": "m.onnx"})
    (pids := tmp_path / "pids").mkdir()
    hang = f"import tempfile; tempfile.mkdtemp(); pathlib.Path({str(pids)!r}, str(os.getpid()))"
    plant(project, on_compile=f"{hang}.touch(); time.sleep(600)")

    with project.spawn("check", "--target", "cpu") as process:
        wait_until(lambda: len(list(pids.iterdir())) == 2)
        process.kill()

    wait_until(lambda: not any(is_running(int(path.name)) for path in pids.iterdir()))
    project.zoo(scripted("model", 1))
    assert project.check().gate == ("pass", 0)
    assert not list(scratch.iterdir())


@pytest.mark.integration
def test_damaged_cache_entries_are_made_again(folder, tmp_path):
    folder.write("m.onnx", models.dense())
    folder.zoo({"name": "m", "source": "m.onnx"})
    first = folder.check("--budget", "0")
    entries = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    for path in entries:
        if path.suffix != ".sha256":
            path.write_bytes(path.read_bytes()[:-4] + b"\x7f" * 4)

    second = folder.check("--budget", "0")

    assert "Computing the reference" in second.stderr
    assert first.accuracies == second.accuracies == {"m": "pass"}


def test_a_budget_is_shared_among_cases_that_never_settle(project):
    # The sides take turns at being three times as slow, which no number of pairs resolves.
    def swinging(name, times):
        script = f"sleep 0.03; echo >> {name}; set -- {times}; shift $(($(wc -l < {name}) % 2))"
        return shell(name, script + """; echo '{"latency_ms":' $1 '}'""", threshold="0.01%")

    project.zoo(*(swinging(name, "1 3") for name in "abc"))
    project.branch()
    project.zoo(*(swinging(name, "3 1") for name in "abc"))

    checked = project.check("--budget", "2")

    pairs = [checked.row(name)["speed"]["pairs"] for name in "abc"]
    assert min(pairs) >= 1
    assert sum(pairs) <= 2 / 0.06 + 1
    assert set(checked.speeds.values()) == {"inconclusive"}


def test_shards_split_the_cases_evenly_and_each_is_judged_on_its_own(folder):
    folder.zoo(*(scripted(name, 1) for name in "abcde"))

    shards = [folder.check("--shard", f"{index}/3") for index in (1, 2, 3)]

    assert [list(shard.speeds) for shard in shards] == [["a", "d"], ["b", "e"], ["c"]]
    assert {shard.run["total_cases"] for shard in shards} == {5}
    assert {shard.gate for shard in shards} == {("pass", 0)}
    assert folder.check("--shard", "6/6").code == 0


@pytest.mark.parametrize("target", ["auto", "cuda"])
def test_an_unusable_gpu_is_exit_3_and_a_red_gate_that_names_the_runner(
    folder, monkeypatch, target
):
    folder.write("bin/nvidia-smi", "#!/bin/sh\nexit 18\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder.root / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "9999")  # in case this machine has a real one
    folder.zoo(scripted("model", 1))

    checked = folder.check("--runner", "big-gpu", target=target)

    assert checked.gate == ("fail", 3)
    assert "big-gpu" in checked.markdown
    assert checked.run["target"] == "cuda"
    assert checked.row("model")["speed"]["rate_head"] is None
    (line,) = checked.stderr.splitlines()
    assert "no working GPU" in line and "--target cpu" in line
