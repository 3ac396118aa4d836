"""Zoos that are valid, yet would not do what they say."""

import pytest

from perfgate.errors import UsageError
from perfgate.zoo import make_inputs, parse_zoo, select_cases
from perfgate.zoo.fetching import check_output_names
from perfgate.zoo.placeholders import fill_placeholders
from tests.bot.zoo.samples import mistakes_in, save_adder, zoo_of

BENCH = "backend: {command: [./bench]}"
ORT = "source: a.onnx, backend: onnxruntime"


def model(keys):
    return f"models:\n- {{name: m, {keys}}}\n"


def command(*arguments):
    return f"backend: {{command: [./bench, {', '.join(map(repr, arguments))}]}}"


DOUBTFUL = [
    ("source: a, batch: [8, 1,024]", "'1,024' can be read as one value or as two"),
    ("source: a, batch: [2,048]", "'2,048' can be read"),
    ("source: a, dims: {n: [512, 1,536]}", "'1,536' can be read"),
    ("source: a, inputs: {x: {fill: [0,5, 1.5]}}", "'0,5' can be read"),
    ("backend: {command: [taskset, -c, 0,1, ./bench]}", "'0,1' can be read"),
    ("source: a, batch: 1,024", "'024' stands alone"),
    ("source: a, suites: pr, nightly", "'nightly' stands alone"),
    ("source: a, batch:64", "'batch:64' stands alone"),
    ("source: !env MODEL", "the tag !env would do nothing"),
    ("source: a, suites: [pr, PR]", "'PR' and 'pr' would be two suites"),
    ("source: a, suites: [per-commit, per_commit]", "spell them alike"),
    ("source: a, suites: [pr, pr nightly]", "write [pr, nightly]"),
    (command("{batch_size}"), "did you mean '{batch}'?"),
    (command("--n={bs}"), "{bs} would be passed as typed"),
    (command("{{batch}}"), "{{batch}} would be passed as typed"),
    (command("{ batch }"), "{ batch } would be passed as typed"),
    (command("${batch}"), "${batch} would be passed as typed"),
    (command("run --batch_size {batch_size}"), "{batch_size} would be passed"),
    (command("run {MODEL} now"), "did you mean '{model}'?"),
    (command("{options.level}"), "{options.level} would be passed"),
    ("source: {command: [export, '{model}', '{inputs}']}", "source: {inputs} would be passed"),
    (f"{BENCH}, env: {{N: '{{batch}}'}}", "env: {batch} is not filled in here"),
    (f"{BENCH}, setup: [[make, '{{precision}}']]", "setup: {precision} is not filled in here"),
    (f"{BENCH}, batch: [1, 64]", 'the same thing; add "{batch}" to the command'),
    (f"{command('{batch}')}, batch: [1, 2], precision: [fp32, fp16]", 'add "{precision}"'),
    (f"{BENCH}, dims: {{length: [128, 512]}}", 'add "{length}"'),
    (f"{ORT}, precision: [fp32, fp16]", "give each precision its own `source`"),
    (f"{BENCH}, options: {{level: 3}}", 'add "{options.level}"'),
    (f"{BENCH}, dims: {{length: 128}}", "dims.length would do nothing for 'm'"),
    (f"{BENCH}, python: .venv/bin/python", 'add "{python}"'),
    (f"{BENCH}, inputs: {{x: {{fill: 1}}}}", "inputs.x would do nothing"),
    (f"{BENCH}, outputs: {{y: {{compare: topk}}}}", "outputs.y would do nothing"),
    (f"{BENCH}, tolerance: {{l2: 1%}}", "tolerance.l2 would do nothing"),
    (f"{BENCH}, reference: a.onnx", "reference would do nothing"),
    (f"{BENCH}, accuracy: true", "accuracy would do nothing"),
    (f"{BENCH}, sha256: {'a' * 64}", "sha256 would do nothing"),
    (f"{ORT}, thresholds: {{steps: 5%}}", "only the engine has a plan"),
    (f"{ORT}, options: {{provider_options: {{device_id: 1}}}}", "name the `provider`"),
    (f"{ORT}, setup_timeout: 5", "setup_timeout would do nothing"),
]


@pytest.mark.parametrize(("keys", "fix"), DOUBTFUL)
def test_a_doubt_is_refused_with_its_edit_unless_the_zoo_is_merged(keys, fix):
    (line,) = mistakes_in(model(keys))

    assert line.startswith("models.yaml:2: ") and fix in line
    assert parse_zoo(model(keys).encode(), "base", is_merged=True).models


@pytest.mark.parametrize(
    "keys",
    [
        "source: a, batch: [1,128,256], inputs: {x: {shape: [1,3,224,224]}}",
        "source: a, batch: [1, 2,4, 8], env: , suites: [pr, long runs]",
        f"{BENCH}, batch: 64, precision: fp16, threads: 4, accuracy: false, dims: {{n: [8]}}",
        command('{"latency_ms": {batch}}', "${HOME}/bin", "{print}", "a{3}", "{}", "{a,b}"),
        command(
            "awk {print $2}; echo ${threads:-1}", "batch_size = 3; print(f'{batch_size} {ms}')"
        ),
        f"{command('{n}', '{options}')}, dims: {{n: [1, 2]}}, options: {{a: 1}}",
        f"{command('{shapes.x:0}')}, source: a, batch: [1, 2], dims: {{n: [1, 2]}}",
        f"{BENCH}, source: {{command: [x, '{{model}}', '{{batch}}']}}, batch: [1, 2]",
        f"{ORT}, precision: [fp32, tf32], options: {{provider: cuda}}",
    ],
)
def test_what_can_be_read_in_one_way_raises_no_doubt(keys):
    assert zoo_of(model(keys)).models


def test_two_entries_of_one_name_must_run_different_things():
    second = f"- {{name: m, batch: 64, {BENCH}"

    assert "would run the same thing" in mistakes_in(f"{model(BENCH)}{second}}}")[0]
    assert zoo_of(f"{model(BENCH)}{second}, env: {{N: 64}}}}").models


@pytest.mark.parametrize("shared", ["defaults: {options: {level: 3}}", "python: venv/bin/python"])
def test_a_shared_key_must_work_for_one_model(shared):
    (line,) = mistakes_in(f"{shared}\n{model(BENCH)}")

    assert line.startswith("models.yaml:1: ") and "would do nothing" in line
    assert zoo_of(f"{shared}\n{model(BENCH)}- {{name: n, source: a}}").models


@pytest.mark.parametrize("keys", ["dims: {length: 8}", "outputs: {why: {compare: topk}}"])
def test_a_name_that_the_model_lacks_is_refused_unless_models_share_it(tmp_path, keys):
    def prepare(zoo):
        case = select_cases(zoo_of(zoo))[0]
        check_output_names(case.entry, path := save_adder(tmp_path / "a.onnx"))
        return make_inputs(case, path, tmp_path)

    with pytest.raises(UsageError, match=r"the model has no (free dimension|output)"):
        prepare(model(f"source: a, {keys}"))
    assert prepare(f"defaults: {{source: a, {keys}}}\nmodels: [{{name: m}}, {{name: n}}]")


def test_a_shells_variable_is_no_placeholder():
    assert fill_placeholders(["${threads} {threads}"], {"threads": 2}) == ["${threads} 2"]
