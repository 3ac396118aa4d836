"""The zoo that `perfgate init` writes runs."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from perfgate.scaffold.fitting import fit_guesses
from perfgate.scaffold.guesses import guess_entries
from perfgate.zoo import input_shapes, load_zoo, make_inputs, select_cases
from tests.e2e import models

INIT = ("init", "--action", "owner/perfgate@0123abc")
node = helper.make_node


def shapes_in_zoo(project):
    cases = select_cases(load_zoo(project.root / "models.yaml"))
    return {
        case.entry.name: input_shapes(case, project.root / case.entry.source.path, project.root)
        for case in cases
    }


def strided_encoder():
    """Halves its frames and adds a table of 700 positions. Its weights hide behind a node."""
    nodes = [
        node("Neg", ["w"], ["kernel"]),
        node("Conv", ["x", "kernel"], ["frames"], strides=[2], name="front"),
        node("Add", ["frames", "positions"], ["y"], name="place"),
    ]
    weights = {"w": np.ones((4, 80, 1), np.float32), "positions": np.ones((4, 700), np.float32)}
    return models.model(nodes, weights=weights, shape=("batch", "features", "time"))


def flattening_classifier():
    nodes = [node("Flatten", ["x"], ["flat"]), node("MatMul", ["flat", "w"], ["y"])]
    weights = {"w": np.ones((28 * 28, 2), np.float32)}
    return models.model(nodes, weights=weights, shape=(None, 1, None, None))


def decoder(mask_length):
    """Fails unless the mask is as long as the cache and the new tokens together."""
    value, long = helper.make_tensor_value_info, TensorProto.INT64
    inputs = [
        value("input_ids", long, ("batch_size", "sequence_length")),
        value("attention_mask", long, ("batch_size", mask_length)),
        value("past_key_values.0.key", TensorProto.FLOAT, ("batch_size", "past_sequence_length")),
    ]
    nodes = [
        node("Gather", ["table", "input_ids"], ["new"]),
        node("Concat", ["past_key_values.0.key", "new"], ["present"], axis=1),
        node("Cast", ["attention_mask"], ["kept"], to=TensorProto.FLOAT),
        node("Mul", ["present", "kept"], ["y"]),
    ]
    table = numpy_helper.from_array(np.linspace(-1, 1, 50, dtype=np.float32), "table")
    outputs = [value(name, TensorProto.FLOAT, None) for name in ("y", "present")]
    graph = helper.make_graph(nodes, "decoder", inputs, outputs, [table])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def test_sizes_are_searched_for_and_what_never_runs_is_left_out(project):
    project.write("encoder.onnx", strided_encoder())
    project.write("digits.onnx", flattening_classifier())
    project.write("odd.onnx", models.unknown_operator())
    reshape, prime = node("Reshape", ["x", "to"], ["y"]), {"to": np.array([7])}
    project.write("never.onnx", models.model([reshape], weights=prime, shape=("n", "m", 2)))

    outcome = project.perfgate(*INIT)

    assert shapes_in_zoo(project) == {
        "digits": {"x": (1, 1, 28, 28)},
        "encoder": {"x": (1, 80, 1400)},
    }
    assert "Left out odd.onnx: ONNX Runtime cannot load it" in outcome.stdout
    assert "Left out never.onnx: it ran with none of the inputs" in outcome.stdout


def test_a_decoder_gets_a_prefill_and_a_step_that_pass(project):
    project.write("a.onnx", decoder("total_sequence_length"))
    project.write("b.onnx", decoder("past_sequence_length + 1"))

    project.perfgate(*INIT)

    phases = {"prefill": [(1, 128), (1, 128), (1, 0)], "step": [(1, 1), (1, 128), (1, 127)]}
    assert {name: [*each.values()] for name, each in shapes_in_zoo(project).items()} == {
        f"{name}-{phase}": shapes for name in "ab" for phase, shapes in phases.items()
    }
    for name in ("b-prefill", "b-step"):
        assert "PASSED" in project.perfgate("verify", name, "--target", "cpu").stdout


def test_a_merged_decoder_uses_its_cache_only_in_the_step(project):
    merged = decoder("total_sequence_length")
    flag = helper.make_tensor_value_info("use_cache_branch", TensorProto.BOOL, (1,))
    merged.graph.input.append(flag)
    path = project.write("merged.onnx", merged)

    project.perfgate(*INIT)

    assert {
        case.entry.name: make_inputs(case, path, project.root)[flag.name].tolist()
        for case in select_cases(load_zoo(project.root / "models.yaml"))
    } == {"merged-prefill": [False], "merged-step": [True]}


def test_a_model_that_kills_the_runtime_costs_only_its_own_entry(folder):
    names = ("a.onnx", "fatal.onnx", "z.onnx")
    for name in names:
        folder.write(name, models.dense())
    killer = """
import os, sys
def hook(event, args):
    if event == "open" and str(args[0]).endswith("fatal.onnx"):
        os.kill(os.getpid(), 9)
sys.addaudithook(hook)
"""
    folder.write("sitecustomize.py", killer)
    guesses = {name: guess_entries("m", name, models.dense()) for name in names}

    fits = fit_guesses(guesses, folder.root, {"PYTHONPATH": str(folder.root)})

    assert [len(fits[name].entries) for name in names] == [1, 0, 1]
    assert "SIGKILL" in fits["fatal.onnx"].problem


def test_a_file_is_verified_with_its_entry_and_compiled_with_its_sizes(project):
    project.write("nets/m.onnx", models.dense(shape=("batch", "length", 16)))
    entry = {"name": "net", "source": "nets/m.onnx", "dims": {"length": 5}, "batch": 2}
    project.zoo(entry | {"backend": "onnxruntime"})

    verified = project.perfgate("verify", "./nets/m.onnx", "--target", "cpu")
    compiled = project.perfgate("compile", "nets/m.onnx", "--target", "cpu", "--dry-run")

    assert (verified.code, compiled.code) == (0, 0)
    assert "net-b2-fp32" in verified.stdout
