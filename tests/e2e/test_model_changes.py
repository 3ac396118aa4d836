"""`check` on pull requests that change model files, with ONNX Runtime as the backend."""

import hashlib

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.e2e import models

# A loaded test machine is too noisy for 3%. Halving the rate is still far past this.
DEFAULTS = {"backend": "onnxruntime", "threshold": "25%"}


def entry(name, **keys):
    return {"name": name, "source": f"{name}.onnx", **keys}


def test_one_pull_request_with_an_untouched_a_slower_a_corrupt_and_a_deleted_model(project):
    names = ("untouched", "doubled", "corrupt", "deleted")
    for name in names:
        project.write(f"{name}.onnx", models.dense(layers=8, width=128))
    project.zoo(*map(entry, names), defaults=DEFAULTS | {"batch": 64})
    project.branch()
    project.write("doubled.onnx", models.dense(layers=16, width=128))
    project.write("corrupt.onnx", b"\xff not a model")
    project.zoo(*map(entry, names[:3]), defaults=DEFAULTS | {"batch": 64})
    project.commit()

    checked = project.check()

    assert checked.speeds == {
        "untouched": "unchanged",
        "doubled": "slower",
        "corrupt": "error",
        "deleted": "removed",
    }
    assert checked.accuracies["untouched"] == "pass"
    assert checked.row("corrupt")["speed"]["reason"].startswith("corrupt.onnx is not an ONNX model")
    assert checked.gate == ("fail", 1)
    assert "Not recommended to merge" in checked.stdout
    assert "s left" in checked.stderr
    for pair in checked.measured("doubled")["pairs"]:
        assert len(pair["base"]["latencies_ms"]) == len(pair["head"]["latencies_ms"]) >= 10


def test_scrambled_weights_are_changed_and_a_halved_sequence_has_no_baseline(project):
    project.write("scrambled.onnx", models.dense(seed=1))
    project.write("halved.onnx", models.dense(shape=("batch", "length", 16)))
    project.zoo(entry("scrambled"), entry("halved", dims={"length": 64}), defaults=DEFAULTS)
    project.branch()
    project.write("scrambled.onnx", models.dense(seed=2))
    project.zoo(entry("scrambled"), entry("halved", dims={"length": 32}), defaults=DEFAULTS)

    checked = project.check("--budget", "0")

    assert checked.accuracies == {"scrambled": "changed", "halved": "pass"}
    assert checked.speeds["halved"] == "no_baseline"
    assert checked.gate == ("review", 0)


def test_a_change_to_external_weights_alone_is_seen(project):
    def save(seed):
        (project.root / "weights").unlink(missing_ok=True)
        onnx.save(
            models.dense(seed=seed),
            project.root / "m.onnx",
            save_as_external_data=True,
            location="weights",
            size_threshold=0,
        )

    save(seed=1)
    project.zoo(entry("m"), defaults=DEFAULTS)
    project.branch()
    save(seed=2)

    checked = project.check("--budget", "0")

    assert project.git("diff", "--name-only") == "weights"
    assert checked.accuracies == {"m": "changed"}


def test_new_inputs_beside_a_harmless_model_edit_are_not_a_changed_model(project):
    model = models.dense()
    project.write("m.onnx", model)
    project.zoo(entry("m"), defaults=DEFAULTS)
    project.branch()
    model.doc_string = "Now with a description."
    project.write("m.onnx", model)
    project.zoo(entry("m", inputs={"x": {"range": [3, 9]}}), defaults=DEFAULTS)

    assert project.check("--budget", "0").accuracies == {"m": "pass"}


def test_an_untracked_model_has_a_baseline_only_if_its_checksum_pins_it(project):
    checksum = hashlib.sha256(project.write("m.onnx", models.dense()).read_bytes()).hexdigest()
    np.save(project.root / "x.npy", np.ones((1, 16), np.float32))
    project.write(".gitignore", "*.onnx\n*.npy\n")
    project.zoo(
        {"name": "pinned", "sha256": checksum},
        {"name": "loose"},
        defaults=DEFAULTS | {"source": "m.onnx", "inputs": {"x": {"file": "x.npy"}}},
    )
    project.branch()
    project.write("README.md", "Docs.")

    checked = project.check()

    assert checked.speeds == {"pinned": "unchanged", "loose": "no_baseline"}
    assert checked.accuracies == {"pinned": "pass", "loose": "pass"}


def test_a_reference_that_other_inputs_do_not_move_proves_nothing_and_is_cached(folder):
    folder.write("m.onnx", models.constant_output())
    folder.zoo(entry("m"), defaults=DEFAULTS)

    first, second = folder.check("--budget", "0"), folder.check("--budget", "0")

    assert first.accuracies == second.accuracies == {"m": "unchecked"}
    assert "Computing the reference" in first.stderr
    assert "Computing the reference" not in second.stderr


def test_without_the_shortcut_the_same_code_is_measured_in_full(folder):
    folder.write("m.onnx", models.dense())
    folder.zoo(entry("m", accuracy=False), defaults=DEFAULTS | {"threshold": "90%"})

    assert folder.check().row("m")["speed"]["pairs"] == 1
    in_full = folder.check("--no-shortcut")
    assert in_full.row("m")["speed"]["pairs"] >= 3
    assert in_full.accuracies == {"m": "skipped"}


def test_each_side_builds_a_recipe_from_its_own_code(project, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)

    def write_recipe(seed):
        content = models.dense(seed=seed).SerializeToString()
        code = f"def write(path):\n    path.write_bytes({content!r})\n"
        project.write("bot/perfgate/zoo/recipes/catalog/own.py", code)

    project.write("bot/perfgate/__init__.py", "")
    project.zoo({"name": "m", "source": "recipe:own"}, defaults=DEFAULTS)
    write_recipe(seed=1)
    project.branch()
    write_recipe(seed=2)

    assert project.check("--budget", "0").accuracies == {"m": "changed"}
    assert not list(project.root.rglob("__pycache__"))


def test_the_report_lists_host_steps_with_their_cost(folder):
    nodes = [
        helper.make_node("Relu", ["x"], ["positive"]),
        helper.make_node("Unique", ["positive"], ["places"], name="find"),
        helper.make_node("Cast", ["places"], ["y"], to=TensorProto.FLOAT),
    ]
    folder.write("m.onnx", models.model(nodes))
    folder.zoo({"name": "m", "source": "m.onnx", "threshold": "90%"})

    checked = folder.check()

    (step,) = checked.measured("m")["head"]["plan"]["host_steps"]
    assert step["ms"] > 0
    assert f"has 1 host step, {step['ms']:.3g} ms a run: `Unique: find` (" in checked.markdown


def test_a_fixed_batch_axis_is_red_and_an_fp16_file_is_compared_by_value(project):
    half = models.dense()
    (weights,) = half.graph.initializer
    weights.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weights).astype("f2"), "w"))
    for value in (*half.graph.input, *half.graph.output):
        value.type.tensor_type.elem_type = TensorProto.FLOAT16
    project.write("half.onnx", half)
    project.write("full.onnx", models.dense())
    project.write("fixed.onnx", models.dense())
    project.zoo(entry("fixed"), entry("half", reference="full.onnx"), defaults=DEFAULTS)
    project.branch()
    project.write("fixed.onnx", models.dense(shape=(1, 16)))

    checked = project.check("--budget", "0")

    assert checked.accuracies == {"fixed": "pass", "half": "pass"}
    assert checked.row("half")["accuracy"]["errors"][0]["l2"] > 1e-4
    assert checked.gate == ("fail", 1)
    assert "axis 0 (batch) of input x is now fixed at 1" in checked.stdout
