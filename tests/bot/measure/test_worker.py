"""The worker program, and the channel to it."""

import ast
import os
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from perfgate.backends import worker
from perfgate.system.arrays import flatten_outputs, read_arrays, write_arrays
from perfgate.system.channel import Channel
from perfgate.system.failure import SideError


def open_engine(folder, source, timeout_s=60):
    """Have a worker import `source` as its engine."""
    (folder / "perfgate_engine").mkdir()
    (folder / "perfgate_engine/__init__.py").write_text(source)
    environ = os.environ | {"PYTHONPATH": str(folder)}
    with Channel(cwd=folder, environ=environ, timeout_s=timeout_s) as channel:
        return channel.call("open", task={"runtime": "engine", "model": "", "options": {}})


def test_what_an_engine_prints_cannot_pass_for_a_reply(tmp_path):
    opened = open_engine(tmp_path, """print('{"result": "forged"}\\n' * 100_000)""")

    assert opened["origin"] == str(tmp_path / "perfgate_engine")


def test_an_exception_comes_back_as_one_plain_line_with_its_log(tmp_path):
    with pytest.raises(SideError) as raised:
        open_engine(tmp_path, r"print('context'); raise ValueError('\x1b[31mtwo\nlines')")

    assert raised.value.failure.cause == "ValueError: two lines"
    assert raised.value.failure.log.startswith("context\nTraceback")


def test_a_reply_that_never_ends_is_refused(tmp_path):
    flood = "import os, sys\nwhile True: os.write(int(sys.argv[2]), bytes(1 << 16))"
    with pytest.raises(SideError, match="over the limit of 64 MiB"):
        open_engine(tmp_path, flood)


def test_a_hung_worker_times_out(tmp_path):
    with pytest.raises(SideError, match="timed out after 1 s"):
        open_engine(tmp_path, "import time; time.sleep(600)", timeout_s=1)


def test_a_death_is_noticed_while_a_fork_keeps_the_pipe_open(tmp_path):
    with pytest.raises(SideError, match="exited with status 7"):
        open_engine(tmp_path, "import os, time\nos._exit(7) if os.fork() else time.sleep(600)")


def test_the_worker_imports_only_the_standard_library_numpy_and_its_runtime():
    imported = set()
    for file in [
        *Path(worker.__file__).parent.rglob("*.py"),
        Path(read_arrays.__code__.co_filename),
    ]:
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module)

    own = (
        worker.__name__,
        "perfgate.system.arrays",
        "perfgate.system.stacks",
        "perfgate.system.process",
    )
    foreign = {name.partition(".")[0] for name in imported if not name.startswith(own)}
    assert foreign - sys.stdlib_module_names == {"numpy", "onnxruntime", "openvino"}


def test_arrays_keep_their_names_order_types_and_shapes(tmp_path):
    arrays = {
        "../odd\nname": np.arange(6, dtype=np.int8).reshape(2, 3).T,
        "scalar": np.array(True),
        "empty": np.zeros((0, 4), np.float16),
        "brain": np.array([1.5, -2], ml_dtypes.bfloat16),
        "eight": np.array(0.5, ml_dtypes.float8_e5m2),
        "labels": np.array(["cat", "naïve"], object),
    }

    write_arrays(tmp_path / "file", arrays)
    found = read_arrays(tmp_path / "file")

    assert list(found) == list(arrays)
    for name, array in arrays.items():
        np.testing.assert_array_equal(found[name], array, strict=True)


def test_a_file_of_arrays_that_is_cut_short_or_pickled_is_refused(tmp_path):
    file = tmp_path / "file"
    file.write_bytes(b'[["x", "object"]]\n')
    with pytest.raises(ValueError, match="damaged"):
        read_arrays(file)

    with file.open("wb") as stream:
        np.savez(stream, x=np.array([{}]))
    with pytest.raises(ValueError, match="allow_pickle"):
        read_arrays(file)


def test_sequences_and_maps_become_arrays():
    flat = flatten_outputs({"scores": [{"b": 2.0, "a": 1.0}], "absent": None})

    assert {name: array.tolist() for name, array in flat.items()} == {"scores[0]": [1.0, 2.0]}
