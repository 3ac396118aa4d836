"""A model is green only if its check could have failed, and red if no retraining explains it."""

import io

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.e2e import engines, models

WEIGHTS = np.random.default_rng(0).standard_normal((16, 16)).astype(np.float32)
RETRAINED = np.random.default_rng(1).standard_normal((16, 16)).astype(np.float32)
# No rate is this far off, so one look settles each case.
ORT = {"backend": "onnxruntime", "threshold": "90%"}


def net(body="y = MatMul(x, w)", inputs="", outputs="float[N, 16] y", x="x", w=WEIGHTS, **more):
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 17]> g (float[N, 16] {x}{inputs}) => ({outputs})'
        f"{{ {body} }}"
    )
    for name, values in {"w": w, **more}.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
    return model


def branching(condition, inputs="", **weights):
    branches = ", ".join(
        f"{kind}_branch = {kind}s () => (float[N, 16] {out}) {{ {out} = MatMul(x, {w}) }}"
        for kind, out, w in (("then", "a", "w"), ("else", "b", "v"))
    )
    return net(f"{condition} y = If(c) <{branches}>", inputs, **{"v": RETRAINED} | weights)


def npy(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def pull_request(project, changes):
    """`changes` has for each name the base's model and head's, and then their keys in the zoo."""
    for side in (0, 1):
        for name, change in changes.items():
            project.write(f"{name}.onnx", change[side])
        keys = {name: (*change[2:], {}, {})[side] for name, change in changes.items()}
        project.zoo(*({"name": n, "source": f"{n}.onnx", **keys[n]} for n in keys), defaults=ORT)
        if side == 0:
            project.branch()
    return project.check("--budget", "0.001")


def reason(checked, name):
    return checked.row(name)["accuracy"]["reason"]


def test_a_ruined_model_fails_and_a_retrained_one_is_changed(project):
    two = net("y = MatMul(x, w) z = Tanh(y)", outputs="float[N, 16] y, float[N, 16] z")
    biased = {"inputs": ", float[N, 16] bias"}
    checked = pull_request(
        project,
        {
            "retrained": (net(), net(w=RETRAINED)),
            "nan": (net(), net(w=np.where(np.eye(16)[0], np.nan, WEIGHTS))),
            "lost": (two, net()),
            "zeroed": (net(), net(w=0 * WEIGHTS), {}, {"inputs": {"x": {"fill": 0}}}),
            "deaf": (net("t = MatMul(x, w) y = Add(t, bias)", **biased), net(**biased)),
            "renamed": (net(), net("z = MatMul(px, w)", outputs="float[N, 16] z", x="px")),
        },
    )

    assert {name for name, status in checked.accuracies.items() if status == "fail"} == {
        *("nan", "lost", "zeroed", "deaf")
    }
    assert (checked.accuracies["retrained"], checked.accuracies["renamed"]) == ("changed", "pass")
    assert reason(checked, "lost").endswith("output z is missing")
    assert reason(checked, "deaf").endswith("output y no longer depends on input bias")
    assert "Input x of renamed-b1-fp32 is renamed to px." in checked.report["notes"]


@pytest.mark.integration
def test_inputs_reach_each_branch_or_the_branch_is_named(project):
    rate = {"condition": "c = Equal(sr, k)", "inputs": ", int64 sr", "k": 16000}
    loud = {"condition": "m = ReduceMax<keepdims=0>(x) c = Greater(m, k)", "k": np.float32(50)}
    never = branching("s = Sin(x) m = ReduceMax<keepdims=0>(s) c = Greater(m, k)", k=np.float32(2))
    checked = pull_request(
        project,
        {
            "usual": (branching(**rate), branching(**rate, w=2 * WEIGHTS)),
            "other": (branching(**rate), branching(**rate, v=WEIGHTS)),
            "loud": (branching(**loud), branching(**loud, w=WEIGHTS * np.nan)),
            "same": (branching(**rate), branching(**rate)),
            "never": (never, never),
        },
    )

    assert checked.accuracies == {
        **{"usual": "changed", "other": "changed", "loud": "fail"},
        **{"same": "pass", "never": "unchecked"},
    }
    assert reason(checked, "never") == "no input reached the then_branch of the If that gives y"


@pytest.mark.integration
def test_edits_that_seeded_inputs_miss_are_fed_or_named(project):
    table = np.random.default_rng(0).standard_normal((5000, 16)).astype(np.float32)
    edited = np.where(np.arange(5000)[:, None] == 101, 0, table)
    words = {"body": "e = Gather(w, ids) y = Add(x, e)", "inputs": ", int64[N] ids"}
    places = {"body": "e = Gather(w, first) y = Add(x, e)", "first": [0]}
    checked = pull_request(
        project,
        {
            "word": (net(**words, w=table), net(**words, w=edited)),
            "place": (net(**places, w=table), net(**places, w=edited)),
        },
    )

    assert checked.accuracies == {"word": "changed", "place": "unchecked"}
    assert reason(checked, "place") == "no input reached the edited values of weight w"


def test_noise_is_never_red_and_noise_that_is_switched_off_is_compared(project):
    voice = net("n = RandomNormalLike(x) s = Mul(n, gain) y = Add(x, s)", ", float[1] gain")
    coin = net("p = Sigmoid(x) y = Bernoulli(p)")
    silent = {"inputs": {"gain": {"fill": 0}}}
    checked = pull_request(
        project,
        {"voice": (voice, voice), "coin": (coin, coin), "off": (voice, voice, silent, silent)},
    )

    assert checked.accuracies == {"voice": "unchecked", "coin": "unchecked", "off": "pass"}
    assert "compare: ignore" in checked.row("voice")["accuracy"]["advice"]


@pytest.mark.parametrize(("clip", "last_line"), [(5, "FAILED"), (50, "PASSED")])
def test_every_row_of_an_input_file_is_checked_and_counted(folder, clip, last_line):
    rows = np.random.default_rng(0).uniform(0, 1, (101, 16)).astype(np.float32)
    rows[77] *= 10
    folder.write("rows.npy", npy(rows))
    folder.write("exact.onnx", net())
    folder.write("m.onnx", net("c = Min(x, k) y = MatMul(c, w)", k=np.float32(clip)))
    keys = {"reference": "exact.onnx", "batch": 4, "inputs": {"x": {"file": "rows.npy"}}}
    folder.zoo({"name": "m", "source": "m.onnx", **keys, **ORT})

    said = folder.perfgate("verify", "m", "--target", "cpu").stdout.splitlines()[-1]

    assert said.startswith(last_line) and "all 101 rows" in said


def test_a_label_widens_no_limit_of_a_backend_that_converts_nothing(folder):
    folder.write("exact.onnx", net())
    folder.write("m.onnx", net(w=1.005 * WEIGHTS))
    folder.zoo(
        {"name": "m", "source": "m.onnx", "reference": "exact.onnx", "precision": "fp16", **ORT}
    )

    assert "(limit 0.0001)" in folder.perfgate("verify", "m", "--target", "cpu").stdout


@pytest.mark.integration
def test_an_engine_that_is_right_only_at_first_or_only_roughly_fails(project):
    quantised = net(
        "q, s, z = DynamicQuantizeLinear(x) d = DequantizeLinear(q, s, z) y = MatMul(d, w)"
    )
    names = ("right", "second-run", "stale", "clipped", "scaled", "newly-quantised")
    for name in names:
        project.write(f"{name}.onnx", quantised if name == "scaled" else models.dense())
    project.zoo(*({"name": n, "source": f"{n}.onnx", "threshold": "90%"} for n in names))
    engines.copy_engine(project)
    project.branch()
    project.write("newly-quantised.onnx", quantised)
    engines.plant(
        project,
        """
        runs, name = 0, property(lambda self: os.environ["PLANTED"])

        def write(self, feeds):
            if self.name != "stale":
                clip = 8 if self.name == "clipped" else np.inf
                self.real.write({name: x.clip(-clip, clip) for name, x in feeds.items()})

        def launch(self):
            self.runs += 1
            self.real.launch()

        def outputs(self):
            gains = {"second-run": self.runs < 3, "scaled": 0.82, "newly-quantised": 0.98}
            gain = np.float32(gains.get(self.name, 1))
            return {name: gain * x for name, x in self.real.outputs().items()}
        """,
        on_compile='os.environ["PLANTED"] = pathlib.Path(model).stem',
    )

    checked = project.check()

    assert checked.accuracies == dict.fromkeys(names, "fail") | {"right": "pass"}
    assert reason(checked, "second-run").endswith("on seed 0, once it was timed")
    assert reason(checked, "clipped").endswith("on large values")
    assert "where the base's code has" in reason(checked, "scaled")


@pytest.mark.integration
def test_outputs_that_the_next_call_overwrites_fail(project):
    project.write("m.onnx", net())
    project.zoo({"name": "m", "source": "m.onnx", "threshold": "90%"})
    engines.copy_engine(project)
    project.branch()
    with (project.root / "engine/perfgate_engine/__init__.py").open("a") as engine:
        engine.write(
            "\n_run, _kept = Program.run, {}\n"
            "Program.run = lambda self, feeds: _kept.update(_run(self, feeds)) or _kept\n"
        )

    assert reason(project.check(), "m").endswith("in a whole call")
