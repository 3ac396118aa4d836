"""Users' own benchmark programs, providers and places for models."""

import hashlib

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.bot.zoo.file_server import serving
from tests.e2e import models
from tests.e2e.project import Project, prints, scripted

TAKES_MODEL = {"command": ["cat", "{model}"]}
ENGINE = """\
import sys, numpy as np
np.savez(sys.argv[2], y={sign}np.load(sys.argv[1])["x"] @ np.load("w.npy"))
print('{{"latency_ms": 1}}')
"""


def test_each_unit_has_its_own_direction_and_the_device_is_the_one_named(project):
    def entry(name):
        parser = {"regex": r"result: ([\d.]+) (\S+)"}
        backend = {"command": ["cat", name], "parser": parser, "device": "AMD MI300X"}
        return {"name": name, "backend": backend}

    project.write("time", "result: 900 us")
    project.write("rate", "result: 900 inferences/s")
    project.zoo(entry("time"), entry("rate"))
    project.branch()
    project.write("time", "result: 1.1 ms")
    project.write("rate", "result: 1100 inferences/s")

    result = project.check()

    assert result.speeds == {"time": "slower", "rate": "faster"}
    assert result.row("time")["speed"]["change"] == pytest.approx(-0.18, abs=0.005)
    assert result.run["runner"] == result.run["environment"]["device"] == "AMD MI300X"
    assert "on `AMD MI300X`:" in result.markdown


@pytest.mark.integration
def test_a_command_that_writes_outputs_is_checked_for_accuracy(project):
    model = models.dense()
    np.save(project.root / "w.npy", numpy_helper.to_array(model.graph.initializer[0]))
    project.write("m.onnx", model)
    project.write("engine.py", ENGINE.format(sign=""))
    project.zoo(
        {"name": "m", "backend": {"command": ["{python}", "engine.py", "{inputs}", "{outputs}"]}},
        {"name": "mute", "backend": {"command": ["true", "{inputs}", "{outputs}"]}},
        defaults={"source": "m.onnx"},
    )
    project.branch()
    assert project.perfgate("verify", "m", "--target", "cpu").stdout.count("PASSED") == 1
    sweep = project.with_report(project.perfgate("sweep", "--model", "m", "--target", "cpu"))
    assert sweep.accuracies == {"m": "pass"} and len(sweep.measured("m")["head"]["accuracy"]) > 2
    project.write("engine.py", ENGINE.format(sign="-"))

    result = project.check("--budget", "0")

    assert result.gate == ("fail", 1) and result.accuracies["m"] == "fail"
    assert "wrote no outputs" in result.row("mute")["speed"]["reason"]


def test_a_command_that_stops_writing_outputs_needs_a_look(project):
    def entry(*files):
        command = ["{python}", "engine.py", "{inputs}", *files]
        return {"name": "m", "source": "m.onnx", "backend": {"command": command}}

    np.save(project.root / "w.npy", np.eye(16, dtype=np.float32))
    project.write("m.onnx", models.dense())
    project.write("engine.py", ENGINE.format(sign=""))
    project.zoo(entry("{outputs}"))
    project.branch()
    project.zoo(entry())
    project.write("engine.py", """print('{"latency_ms": 1}')""")

    checked = project.check()

    assert (checked.accuracies, checked.gate) == ({"m": "unchecked"}, ("review", 0))
    assert "This change ends the accuracy check of m" in checked.stdout


@pytest.mark.integration
def test_a_provider_never_falls_back_to_the_cpu_in_silence(folder):
    # Azure's provider comes with the CPU build, starts without a network, and takes no such node.
    folder.write("m.onnx", models.dense())
    folder.zoo(
        {"name": "missing", "options": {"provider": "CUDAExecutionProvider"}},
        {"name": "idle", "options": {"provider": "azure"}},
        {"name": "allowed", "options": {"provider": "azure", "cpu_fallback": True}},
        defaults={"backend": "onnxruntime", "source": "m.onnx"},
    )

    missing, idle, allowed = (
        folder.perfgate(command, name, "--target", "cpu")
        for command, name in (("verify", "missing"), ("verify", "idle"), ("bench", "allowed"))
    )

    assert missing.code == 2 and "has no provider CUDAExecutionProvider" in missing.stderr
    assert idle.code == 2 and "took no node" in idle.stderr
    assert allowed.code == 0 and "Rate:" in allowed.stdout


def test_a_provider_gives_strings_sequences_and_an_output_that_is_listed_twice(folder):
    nodes = [
        helper.make_node("Relu", ["x"], ["y"]),
        helper.make_node("Cast", ["y"], ["text"], to=TensorProto.STRING),
        helper.make_node("SequenceConstruct", ["x", "y"], ["both"]),
    ]
    others = {
        "strings": helper.make_tensor_value_info("text", TensorProto.STRING, None),
        "sequences": helper.make_tensor_sequence_value_info("both", TensorProto.FLOAT, None),
        "twice": helper.make_tensor_value_info("y", TensorProto.FLOAT, None),
    }
    bound = {"backend": "onnxruntime", "options": {"provider": "azure", "cpu_fallback": True}}
    folder.zoo(*({"name": name, "source": f"{name}.onnx"} for name in others), defaults=bound)

    for name, output in others.items():
        model = models.model(nodes)
        model.graph.output.append(output)
        folder.write(f"{name}.onnx", model)
        verified = folder.perfgate("verify", name, "--target", "cpu")

        assert verified.code == 0 and f"PASSED: {name}" in verified.stdout, verified


def test_each_side_has_its_own_commit_of_a_submodule(project):
    inner = Project(project.root.with_name("inner"))
    inner.git("init", "-q")
    inner.write("m", '{"latency_ms": 1}')
    inner.commit()
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(inner.root), "old")
    built = {"name": "built", "setup": [["true"]]}
    project.zoo({"name": "m"}, built, defaults={"source": "old/m", "backend": TAKES_MODEL})
    project.branch()
    project.git("mv", "old", "new")
    project.zoo({"name": "m"}, built, defaults={"source": "new/m", "backend": TAKES_MODEL})
    project.write("new/m", '{"latency_ms": 2}')
    Project(project.root / "new").commit()
    project.commit()

    assert project.check().speeds == {"m": "slower", "built": "slower"}

    project.git("submodule", "deinit", "-q", "new")
    reason = project.check().row("m")["speed"]["reason"]
    assert "in the submodule new, whose commit was never fetched" in reason


@pytest.mark.integration
def test_each_side_has_its_own_lfs_file_and_a_pointer_costs_one_row(project):
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "*.bin")
    project.write("kept.bin", '{"latency_ms": 1}')
    project.write("lost.bin", '{"latency_ms": 3}')
    entries = ({"name": name, "source": f"{name}.bin"} for name in ("kept", "lost"))
    project.zoo(*entries, defaults={"backend": TAKES_MODEL})
    project.branch()
    (lost,) = project.git("lfs", "ls-files", "--long", "--include=lost.bin").split()[:1]
    project.write("kept.bin", '{"latency_ms": 2}')
    project.write("lost.bin", '{"latency_ms": 4}')
    project.commit()
    next(project.root.glob(f".git/lfs/objects/*/*/{lost}")).unlink()

    result = project.check()

    assert result.speeds == {"kept": "slower", "lost": "no_baseline"}
    assert "lost.bin is a Git LFS pointer" in result.row("lost")["speed"]["reason"]


def test_a_private_source_takes_a_token_that_reaches_nothing_else(folder, monkeypatch):
    token = "a-very-secret-value"
    shows_all = {"command": ["sh", "-c", 'cat "$0"; env; exit 1', "{model}"]}
    with serving() as server:
        server.token = token
        server.files["/m.bin"] = b"private weights\n"
        folder.zoo({"name": "m", "source": f"{server.url}/m.bin", "backend": shows_all})
        monkeypatch.setenv("PERFGATE_OTHER_EXAMPLE_COM_TOKEN", token)
        refused = folder.check()
        monkeypatch.setenv("PERFGATE_127_0_0_1_TOKEN", token)
        result = folder.check()

    assert "HTTP 401; put a token that may read it in PERFGATE_127_0_0_1_TOKEN" in refused.stdout
    assert "private weights" in str(result.report)
    assert token not in str(result)


def test_a_command_is_told_its_threads_options_dimensions_and_shapes(folder):
    told = ["{threads}", "{options.hint}", "{options}", "{n}", "{shapes}", "x[{shapes.x}]"]
    command = ["sh", "-c", f'printf "%s\\n" "$@" > told; {prints(1)}', "sh", *told]
    folder.write("m.onnx", models.model([helper.make_node("Relu", ["x"], ["y"])], shape=("b", "n")))
    keys = {"threads": 3, "batch": 2, "dims": {"n": 5}, "options": {"hint": "bf16", "on": True}}
    folder.zoo({"name": "m", "source": "m.onnx", "backend": {"command": command}, **keys})

    assert folder.perfgate("bench", "m", "--target", "cpu").code == 0

    expected = ["3", "bf16", '{"hint": "bf16", "on": true}', "5", "x:2x5", "x[2,5]"]
    assert (folder.root / "told").read_text().splitlines() == expected


def test_the_change_that_corrects_a_doubtful_zoo_is_still_compared(project):
    project.zoo(scripted("m", 1, options={"unused": 1}))
    project.branch()
    assert project.perfgate("check", "--target", "cpu").code == 2
    project.zoo(scripted("m", 2))

    assert project.check().speeds == {"m": "slower"}


def test_a_run_takes_one_fresh_version_of_an_unpinned_url_and_names_it(project):
    with serving() as server:
        source = f"{server.url}/m.bin?signature=not-for-reports"
        project.zoo(
            {"name": "a"}, {"name": "b"}, defaults={"source": source, "backend": TAKES_MODEL}
        )
        project.branch()
        project.write("notes.txt", "new weights")
        server.files["/m.bin"], server.headers = b'{"latency_ms": 1}', {"ETag": "W/weak"}
        sound = project.check()
        server.files["/m.bin"] = b"cut short"
        corrupt = project.check()

    assert (sound.gate, corrupt.gate, len(server.downloads)) == (("pass", 0), ("fail", 3), 2)
    assert f"sha256: {hashlib.sha256(b'cut short').hexdigest()}" in corrupt.markdown
    assert "not-for-reports" not in str(corrupt)
