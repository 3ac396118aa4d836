"""`check` and `sweep` with datasets and metrics. The right values come from NumPy."""

import io
import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.e2e import models
from tests.e2e.project import scripted

DEFAULTS = {"backend": "onnxruntime", "threshold": "90%", "dataset": "val.npz"}
TOP1 = {"top1": {"kind": "accuracy", "max_drop": "2%"}}
RANDOM = np.random.default_rng(0)
TRUTH, NOISE = RANDOM.standard_normal((2, 16, 16)).astype(np.float32)
X = RANDOM.standard_normal((2503, 16)).astype(np.float32)
LABELS = (X @ TRUTH).argmax(axis=1)


def npz(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def classifier(noise, shape=None):
    model = models.dense(shape=shape)
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(TRUTH + noise * NOISE, "w"))
    return model


def hits(noise):
    return (X @ (TRUTH + noise * NOISE)).argmax(axis=1) == LABELS


def entry(name, **keys):
    return {"name": name, "source": f"{name}.onnx", **keys}


def values(row):
    return [(each["base"], each["head"], each["status"]) for each in row["metrics"]]


def test_metrics_decide_a_changed_model_by_the_bases_labels_and_limits(project):
    noises = {"better": 0.05, "worse": 0.3, "same": 0.1}
    for name in noises:
        project.write(f"{name}.onnx", classifier(0.1))
    project.write("val.npz", npz(x=X, label=LABELS))
    project.zoo(*map(entry, noises), defaults=DEFAULTS | {"metrics": TOP1, "batch": 8})
    project.branch()
    for name, noise in noises.items():
        project.write(f"{name}.onnx", classifier(noise))
    project.write("val.npz", npz(x=X, label=(X @ (TRUTH + 0.3 * NOISE)).argmax(axis=1)))
    lax = {"top1": {"kind": "topk", "max_drop": "90%"}}
    project.zoo(*map(entry, noises), defaults=DEFAULTS | {"metrics": lax, "batch": 8})

    checked = project.check("--budget", "0")

    assert checked.accuracies == {"better": "pass", "worse": "fail", "same": "pass"}
    for name, noise in noises.items():
        status = checked.accuracies[name]
        assert values(checked.row(name)) == [(hits(0.1).mean(), hits(noise).mean(), status)]
        assert checked.row(name)["accuracy"]["rows"] == len(X)
    pairing = checked.row("worse")["metrics"][0]["pairing"]
    assert pairing["worst_rows"] == np.flatnonzero(hits(0.1) & ~hits(0.3))[:5].tolist()
    notes = " ".join(checked.report["notes"])
    assert "edits the dataset of worse" in notes and "max_drop of top1 from 2% to 90%" in notes
    assert "Win the lost quality back" in checked.markdown and "| `top1` |" in checked.markdown


def test_progress_counts_the_rows_as_they_stream(folder, monkeypatch):
    monkeypatch.setattr("perfgate.measure.accuracy.rows._BETWEEN_PROGRESS_S", 0)
    folder.write("m.onnx", classifier(0.1))
    folder.write("val.npz", npz(x=X, label=LABELS))
    folder.zoo(entry("m"), defaults=DEFAULTS)

    said = folder.perfgate("verify", "m", "--target", "cpu").stderr

    assert re.findall(r"on its rows \(([\d,]+)/2,503\)", said) == ["0", "1,024", "2,048", "2,503"]
    assert re.search(r"1,024/2,503\), about \d+ s left", said)


@pytest.mark.integration
def test_a_mean_limit_is_for_all_rows_and_one_nan_row_is_damage(project):
    divergent = np.argsort(-np.abs(X @ NOISE).max(axis=1))
    project.write("val.npz", npz(x=X[divergent]))
    project.write("exact.onnx", classifier(0))
    for name in ("close", "far", "moved"):
        project.write(f"{name}.onnx", classifier(0.02))
    project.write("nan.onnx", models.dense())
    logits = {"outputs": {"y": {"compare": "logits"}}, "tolerance": {"kl": 0.004}}
    held = {"reference": "exact.onnx", **logits}
    zoo = [entry("close", **held), entry("far", **held), entry("moved", **logits)]
    project.zoo(*zoo, entry("nan", dataset="late.npz"), defaults=DEFAULTS)
    project.write("late.npz", npz(x=np.vstack([np.abs(X), -(X[:1] ** 2)])))
    project.branch()
    project.write("far.onnx", classifier(0.1))
    project.write("moved.onnx", classifier(0.1))
    project.write("nan.onnx", models.model([onnx.helper.make_node("Sqrt", ["x"], ["y"])]))

    checked = project.check("--budget", "0")

    assert checked.accuracies == {"close": "pass", "far": "fail", "moved": "fail", "nan": "fail"}
    (error,) = checked.row("close")["accuracy"]["errors"]
    assert error["vectors"] == len(X) and error["worst"] > 0.004 > error["kl"]
    assert "has NaN" in checked.row("nan")["accuracy"]["reason"]


@pytest.mark.parametrize("backend", ["onnxruntime", "engine"])
def test_a_command_writes_a_folder_of_rows_of_different_lengths(folder, backend):
    folder.write("m.onnx", classifier(0.1, shape=("batch", "length", 16)))
    folder.write("all.npz", npz(x=X, label=LABELS))
    script = """
import os, sys, numpy as np
os.mkdir(sys.argv[1])
rows = dict(np.load("all.npz"))
for at, length in zip((0, 30, 51), (10, 7, 10)):
    part = {n: x[at : at + 3 * length].reshape(3, length, *x.shape[1:]) for n, x in rows.items()}
    np.savez(f"{sys.argv[1]}/{at}.npz", **part)
"""
    folder.write("rows.py", script)
    keys = {"dataset": {"command": ["{python}", "rows.py", "{dataset}"]}, "backend": backend}
    folder.zoo(entry("m", metrics=TOP1, batch=2, **keys), defaults=DEFAULTS)

    checked = folder.check("--budget", "0")

    assert values(checked.row("m")) == [(hits(0.1)[:81].mean(),) * 2 + ("pass",)]
    assert checked.measured("m")["head"]["inputs"] == [{"name": "x", "shape": [2, 10, 16]}]
    assert checked.accuracies == {"m": "pass"}


def test_a_metrics_command_is_the_bases_and_runs_once_a_side(project, tmp_path):
    calls = tmp_path / "calls"
    script = f"""
import json, os, sys
open({str(calls)!r}, "a").write("x")
print("loading")
print(json.dumps({{"value": os.path.getsize(sys.argv[1])}}))
"""
    project.write("eval.py", script)
    old = project.write("m.onnx", models.dense()).stat().st_size
    metrics = {
        "size": {"command": ["{python}", "eval.py", "{model}"], "better": "lower"},
        "own": {"command": ["cat", "score.json"], "min": 0.5},
    }
    project.write("score.json", '{"value": 0.7}')
    project.zoo(entry("m", backend="onnxruntime", batch=[1, 2], metrics=metrics))
    project.branch()
    new = project.write("m.onnx", models.dense(layers=9)).stat().st_size
    project.write("eval.py", "print('{\"value\": 1}')")
    project.write("score.json", '{"value": NaN}')

    checked = project.check("--budget", "0")

    for row in checked.report["cases"]:
        assert values(row) == [(old, new, "fail"), (0.7, None, "error")]
    assert calls.read_text() == "xx"
    assert "edits eval.py, which computes size" in " ".join(checked.report["notes"])
    assert checked.gate == ("fail", 1)


def test_verify_shows_metrics_and_names_labels_that_are_missing(folder):
    folder.write("m.onnx", classifier(0.1))
    folder.write("val.npz", npz(x=X, labels=LABELS))
    metrics = TOP1 | {"named": {"kind": "accuracy", "labels": "labels"}}
    folder.zoo(entry("m", metrics=metrics), defaults=DEFAULTS)

    done = folder.perfgate("verify", "m", "--target", "cpu")

    assert f"Metric named: {hits(0.1).mean():.4g}" in done.stdout
    assert "val.npz has no array 'label'; did you mean 'labels'?" in done.stdout
    assert done.code == 1


def test_bisect_finds_where_small_drops_passed_the_limit(project):
    metrics = {"score": {"command": ["cat", "score.json"], "max_drop": "5%"}}
    project.zoo(scripted("net", 1, metrics=metrics))
    commits = []
    for score in (0.9, 0.88, 0.86, 0.84, 0.84):
        project.write("score.json", f'{{"value": {score}}}')
        commits.append(project.commit())

    outcome = project.perfgate("bisect", "--target", "cpu", "--good", commits[0])

    assert outcome.stdout.splitlines()[-1] == commits[3]
    assert "skipped" not in outcome.stderr


def test_a_sweep_and_the_dashboard_hold_a_metric_to_its_baseline(project):
    metrics = {"score": {"command": ["cat", "score.json"], "max_drop": "5%", "min": 0.8}}
    project.zoo(scripted("net", 1, metrics=metrics))
    codes = []
    for score, command in ((0.9, "baseline refresh"), (0.87, "sweep"), (0.84, "sweep")):
        project.write("score.json", f'{{"value": {score}}}')
        project.commit()
        codes.append(project.perfgate(*command.split(), "--target", "cpu").code)

    assert project.perfgate("dashboard", "--out", "site").code == 0

    assert codes == [0, 0, 1]
    data = "".join(file.read_text() for file in (project.root / "site/data").iterdir())
    assert '"values":[0.9,0.87,0.84]' in data
    assert '"wrong":{"2":"score went from 0.9 to 0.84, which is over 5% worse"}' in data


def test_a_built_in_metric_cannot_take_the_name_of_the_bases_command(project):
    project.write("m.onnx", classifier(0))
    project.write("score.json", '{"value": 0.9}')
    metrics = {"top1": {"command": ["cat", "score.json"]}}
    project.zoo(entry("m", backend="onnxruntime", metrics=metrics))
    project.branch()
    project.write("score.json", '{"value": 0.5}')
    project.write("val.npz", npz(x=X[:9], label=LABELS[:9]))
    project.zoo(entry("m", metrics=TOP1), defaults=DEFAULTS)

    assert values(project.check("--budget", "0").row("m")) == [(0.9, 0.5, "fail")]


def test_rows_reach_a_command_a_renamed_input_and_outputs_of_changing_shape(project):
    def parsed(signature, body):
        return onnx.parser.parse_model(
            f'<ir_version: 9, opset_import: ["": 17]> g {signature} {{{body}}}'
        )

    project.write("val.npz", npz(x=X[:7], label=X[:7].argmax(axis=1)))
    relu = "(float[N, 16] x) => (float[N, 16] y)", "y = Relu(x)"
    for name in ("command", "renamed"):
        project.write(f"{name}.onnx", parsed(*relu))
    project.write(
        "found.onnx", parsed("(float[N, 16] x) => (int64[2, K] y)", "r = Relu(x) y = NonZero(r)")
    )
    script = """
import sys, numpy as np
np.savez(sys.argv[2], y=np.maximum(np.load(sys.argv[1])["x"], 0))
print('{"latency_ms": 1}')
"""
    command = {"command": ["{python}", "-c", script, "{inputs}", "{outputs}"]}
    others = [entry("command", backend=command, metrics=TOP1), entry("found")]
    project.zoo(entry("renamed", metrics=TOP1), *others, defaults=DEFAULTS | {"batch": 2})
    project.branch()
    project.write("renamed.onnx", parsed("(float[N, 16] px) => (float[N, 16] z)", "z = Relu(px)"))
    project.write("new.npz", npz(px=X[:7], label=X[:7].argmin(axis=1)))
    renamed = entry("renamed", metrics=TOP1, dataset="new.npz")
    project.zoo(renamed, *others, defaults=DEFAULTS | {"batch": 2})

    checked = project.check("--budget", "0")

    assert checked.accuracies == dict.fromkeys(("renamed", "command", "found"), "pass")
    assert values(checked.row("renamed")) == values(checked.row("command")) == [(1, 1, "pass")]
    assert checked.row("found")["accuracy"]["rows"] == 7


def test_a_folder_of_rows_and_a_commands_labels_cannot_be_edited_to_pass(project):
    names = ("folder", "ignored", "command")
    for name in names:
        project.write(f"{name}.onnx", classifier(0))
    project.write("val/part/0.npz", npz(x=X[:99], label=LABELS[:99]))
    project.write("big/.gitignore", "*.npz")
    project.write("big/0.npz", npz(x=X[:99], label=LABELS[:99]))
    project.write("score.json", '{"value": 0.9}')
    project.zoo(
        entry("folder", dataset="val/", metrics=TOP1),
        entry("ignored", dataset="big", metrics=TOP1),
        entry("command", dataset="big", metrics={"own": {"command": ["cat", "score.json"]}}),
        defaults=DEFAULTS,
    )
    project.branch()
    for name in names:
        project.write(f"{name}.onnx", classifier(0.3))
    project.write("val/part/0.npz", npz(x=X[:99], label=(X[:99] @ (TRUTH + 0.3 * NOISE)).argmax(1)))
    project.write("score.json", '{"value": 0.95}')

    checked = project.check("--budget", "0")

    assert checked.accuracies == {"folder": "fail", "ignored": "fail", "command": "changed"}
    for name in names[:2]:
        assert values(checked.row(name)) == [(1, hits(0.3)[:99].mean(), "fail")]
    notes = " ".join(checked.report["notes"])
    assert "edits the dataset of folder" in notes and "own may read score.json" in notes


def test_a_new_file_alone_is_green_by_any_command_and_always_has_its_interface_compared(project):
    for name in ("scored", "unchecked"):
        project.write(f"{name}.onnx", classifier(0))
    project.write("val.npz", npz(x=X[:9]))
    project.write("score.json", '{"value": 0.9}')
    scored = entry("scored", metrics={"own": {"command": ["cat", "score.json"]}})
    project.zoo(scored, entry("unchecked", accuracy=False), defaults=DEFAULTS)
    project.branch()
    project.write("scored.onnx", classifier(0.3))
    project.write("unchecked.onnx", classifier(0, shape=(1, 16)))
    project.write("README.md", "Tuned.")

    checked = project.check("--budget", "0")

    assert checked.accuracies == {"scored": "pass", "unchecked": "skipped"}
    assert checked.row("unchecked")["verdict"] == "fail"
    assert "is now fixed at 1, which breaks callers" in checked.markdown
