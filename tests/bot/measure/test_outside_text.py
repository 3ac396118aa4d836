"""Seeded property tests for what measuring reads from git, the kernel, workers and commands."""

import io
import json
import os
import subprocess
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfgate.backends.worker.onnxruntime_profile import profile_session
from perfgate.system import cpu_load
from perfgate.system.arrays import read_arrays
from perfgate.system.channel import Channel
from perfgate.system.failure import SideError
from perfgate.system.git import find_repository
from tests.fuzzing import mangled, seeded

ODD_TEXT = st.text(" \t\n\"'\\()*:,-é1a", min_size=1, max_size=12)


@seeded(10)
@given(name=ODD_TEXT, body=ODD_TEXT)
def test_gits_listings_give_any_file_name_and_message_back(tmp_path_factory, name, body):
    root = tmp_path_factory.mktemp("repository").resolve()
    (root / name).write_text(body)
    commit = ["commit", "-q", "--cleanup=verbatim", "-m", f"Subject\n\nparent {body}"]
    for arguments in (["init", "-q"], ["add", "-A"], commit):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, *arguments], cwd=root, check=True)

    repository = find_repository(root, os.environ)
    head = repository.commit(repository.resolve("HEAD"))

    assert (head.subject, head.parents) == ("Subject", ())
    assert repository.tracked_files() == repository.tracked_files(head.hash) == {name}
    assert repository.read_file(head.hash, root / name) == body.encode()


@seeded(30)
@given(name=ODD_TEXT, ticks=st.integers(0, 10**9))
def test_a_process_of_any_name_is_read_from_the_kernel(tmp_path_factory, name, ticks):
    proc, pid = tmp_path_factory.mktemp("proc"), os.getpid() + 1
    (proc / "stat").write_text("cpu 1 2 3 4 5 6 7 8 9 10\n")
    (proc / str(pid)).mkdir()
    (proc / f"{pid}/stat").write_text(f"{pid} ({name}) S {'0 ' * 10}{ticks} 0 0 0\n")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpu_load, "_PROC", proc)
        process = cpu_load.read_counters().processes[pid]

    assert process.name == name
    assert process.used_s == pytest.approx(ticks / os.sysconf("SC_CLK_TCK"))


@seeded(8)
@given(mangled(b'{"result": [1]}').filter(lambda line: b"\n" not in line))
def test_a_workers_reply_is_its_result_or_a_failure_of_that_side(tmp_path_factory, line):
    folder = tmp_path_factory.mktemp("worker")
    reply = line + b"\n"
    engine = f"import os, sys\nos.write(int(sys.argv[2]), {reply!r})\nos._exit(1)"
    (folder / "perfgate_engine.py").write_text(engine)
    environ = os.environ | {"PYTHONPATH": str(folder)}

    with suppress(SideError), Channel(cwd=folder, environ=environ, timeout_s=60) as channel:
        result = channel.call("open", task={"runtime": "engine", "model": "", "options": {}})
        assert json.dumps(result) == json.dumps(json.loads(line)["result"])


@pytest.mark.filterwarnings("ignore")
@seeded(100)
@given(st.data())
def test_a_commands_outputs_are_arrays_or_are_refused(tmp_path_factory, data):
    sound, path = io.BytesIO(), tmp_path_factory.getbasetemp() / "outputs.npz"
    np.savez(sound, y=np.arange(6.0))
    path.write_bytes(data.draw(mangled(sound.getvalue())))

    with suppress(ValueError):
        assert all(isinstance(array, np.ndarray) for array in read_arrays(path).values())


@seeded(30)
@given(st.dictionaries(ODD_TEXT | st.just("a_kernel_time"), st.integers(0, 10**6), max_size=4))
def test_onnx_runtimes_profile_gives_each_node_its_time(tmp_path_factory, times_us):
    path, events = tmp_path_factory.getbasetemp() / "profile.json", []

    def run(session):
        events.append({"cat": "Session", "name": "model_run", "dur": 1})
        for name, us in times_us.items():
            node = {"cat": "Node", "dur": us, "args": {"op_name": "Relu"}}
            events.extend(node | {"name": name + end} for end in ("_fence_before", "_kernel_time"))
        path.write_text(json.dumps(events))

    steps = profile_session(lambda _: SimpleNamespace(end_profiling=lambda: path), run)

    found = {timed["step"]["nodes"][0]: timed["ms"] * 1e3 for timed in steps}
    assert found == pytest.approx(times_us)
