"""Zoo files as people write them, their mistakes, and the limits on them."""

import codecs
import contextlib
import json
from pathlib import Path

import pytest
from hypothesis import given

from perfgate.errors import UsageError
from perfgate.zoo import (
    CommandSpec,
    Entry,
    FileSource,
    HubSource,
    RecipeSource,
    UrlSource,
    load_zoo,
    parse_zoo,
    select_cases,
)
from perfgate.zoo.json_schema import zoo_json_schema
from tests.bot.zoo.samples import case_of, mistakes_in, zoo_of
from tests.fuzzing import mangled, seeded

DOCS = Path(__file__).parents[3] / "docs"
PLAIN = """\
version: 1
defaults: {threshold: 2.5%, timeout: 60}
models:
  - name: résumé
    source: models/a.onnx
    batch: [1, 32]
    precision: fp16
    gate: false
    dims: {length: [64, 128], width: 8}
    inputs: {ids: {range: [0, 100]}, mask: {padding: right}, scales: {fill: [0, 1.5]}}
    outputs: {boxes: {compare: boxes}}
    tolerance: {l2: 0.05}
    options: {fast_math: false, tuning: off, fp32_nodes: [a*]}
  - name: theirs
    backend: {command: [./bench.sh, "{batch}", 10], parser: json}
"""


def test_keys_are_read_into_their_types():
    first, second = zoo_of(PLAIN).models
    assert (first.threshold, first.timeout, first.batch, first.gate) == (0.025, 60, (1, 32), False)
    assert first.dims == {"length": (64, 128), "width": 8}
    assert first.options == {"fast_math": False, "tuning": "off", "fp32_nodes": ["a*"]}
    assert second.backend == CommandSpec(command=("./bench.sh", "{batch}", "10"))
    assert (second.batch, second.precision, second.threads) == ((1,), ("fp32",), 1)


def test_an_entry_survives_json():
    for entry in zoo_of(PLAIN).models:
        assert Entry.model_validate_json(entry.model_dump_json()) == entry


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + PLAIN.encode(),
        *(PLAIN.encode(name) for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        *(PLAIN.replace("\n", end).encode() for end in ("\r\n", "\r", " \t\n", "\n\n", " # x\n")),
        f"---\n{PLAIN}---\n".encode(),
    ],
    ids=range(11),
)
def test_encodings_and_line_ends_change_nothing(data):
    assert parse_zoo(data, "models.yaml") == zoo_of(PLAIN)


@pytest.mark.parametrize(
    ("plain", "variant"),
    [
        ("fp16", "FP16"),
        ("fp16", "[float16]"),
        ("2.5%", "2.5 %"),
        ("2.5%", '"2,5%"'),
        ("[1, 32]", "['1', \"32\"]"),
        ("[0, 100]", "['0', '100']"),
        ("version: 1", "version: '1'"),
        ("version: 1\n", ""),
        ("models/a", "models\\a"),
        ("gate: false", "gate: No"),
        ("gate: false", "gate: false\n    env:"),
        ("right", "Right"),
        ("gate: false", "gate:\tfalse"),
        ("gate: false", "gate: false\t\t# later"),
        ("gate: false", "gate: &v1.5 false"),
        ("gate: false", "gate: false\u2028"),
        ("0.05", "5%"),
        ("0.05", "5e-2"),
    ],
)
def test_other_spellings_change_nothing(plain, variant):
    assert zoo_of(PLAIN.replace(plain, variant)) == zoo_of(PLAIN)


@pytest.mark.parametrize("name", ["no", "1.10", "007", "true", "2024-01-02", "1e3", "résumé"])
def test_a_name_stays_as_written(name):
    assert zoo_of(f"models: [{{name: {name}, source: a.onnx}}]").models[0].name == name


def test_a_name_survives_the_escapes_of_json():
    zoo = zoo_of(json.dumps({"models": [{"name": "é🤗", "source": "a.onnx"}]}))
    assert zoo.models[0].name == "é🤗"


def test_anchors_and_merge_keys_fill_in_what_a_model_does_not_set():
    zoo = zoo_of("""
        x-wide: &wide {batch: 64, threads: 4}
        models:
          - &first {name: a, source: a.onnx, threads: 2}
          - {name: b, <<: [*first, *wide]}
        """)
    second = zoo.models[1]
    assert (second.name, second.batch, second.threads) == ("b", (64,), 2)


def test_defaults_merge_mappings_by_key_and_give_way_elsewhere():
    zoo = zoo_of("""
        defaults: {batch: [1, 8], env: {A: 1, B: 2}, tolerance: {l2: 0.1}}
        models: [{name: a, source: a.onnx, batch: 4, env: {B: 3}, tolerance: {worst: 0.2}}]
        """)
    entry = zoo.models[0]
    assert (entry.batch, entry.env) == ((4,), {"A": "1", "B": "3"})
    assert (entry.tolerance.l2, entry.tolerance.worst) == (0.1, 0.2)


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("a b/c.onnx", FileSource("a b/c.onnx")),
        ("https://example.com/a.onnx?x=1", UrlSource("https://example.com/a.onnx?x=1")),
        ("hf://owner/name@v1/onnx/a.onnx", HubSource("owner/name", "v1", "onnx/a.onnx")),
        ("hf://owner/name/a.onnx", HubSource("owner/name", "main", "a.onnx")),
        ("hf://models/owner/name/a.onnx", HubSource("owner/name", "main", "a.onnx")),
        ("hf://owner/name@refs/pr/3/a.onnx", HubSource("owner/name", "refs/pr/3", "a.onnx")),
        ("hf://owner/name@fix%2Fv1+2/a.onnx", HubSource("owner/name", "fix/v1+2", "a.onnx")),
        ("recipe:lstm", RecipeSource("lstm")),
    ],
)
def test_a_source_is_told_by_its_spelling(text, source):
    assert case_of(source=text).entry.source == source
    assert case_of(source=str(source)).entry.source == source


def test_all_mistakes_come_at_once_in_the_order_of_their_lines():
    assert mistakes_in("""
        defaults:
          threshold: 3
        models:
          - name: a
            source: a.onnx
            precison: fp16
            batch:
              - 1
              - many
          - name: b
            source: b.onnx
            source: c.onnx
            inputs: {ids: {rang: [0, 9]}}
        """) == [
        "models.yaml:2: threshold: cannot use '3'; write a percentage with its sign, such as 3%",
        "models.yaml:6: unknown key 'precison'; did you mean 'precision'?",
        "models.yaml:9: batch: cannot use 'many'; write a whole number",
        "models.yaml:12: 'source' is already set on line 11; keep one",
        "models.yaml:13: unknown key 'rang'; did you mean 'range'?",
    ]


@pytest.mark.parametrize(
    ("keys", "fix"),
    [
        ("threshold: 0.03", "with its sign"),
        ("threshold: 100%", "below 100%"),
        ("batch: 0", "above 0"),
        ("batch: 1.000", "without separators"),
        ("batch: []", "at least one"),
        ("batch: [2, 2]", "'m-b2-fp32' is already defined"),
        ("precision: fp61", "did you mean 'fp16'?"),
        ("timeout: inf", "finite"),
        ("suites: 'pr, nightly'", "in brackets"),
        ("sha256: abc", "64 hexadecimal digits"),
        ("dims: {n: [1, x]}", "dims.n: cannot use 'x'"),
        ("backend: tensorrt", "write engine, onnxruntime, openvino"),
        ("backend: {command: ./bench.sh 1}", "list of arguments"),
        ("backend: {command: [a], parse: json}", "did you mean 'parser'?"),
        ("inputs: {x: {range: [2, 2]}}", "the range is empty"),
        ("inputs: {x: {range: [2]}}", "[LOW, HIGH]"),
        ("inputs: {x: {fill: 1, padding: right}}", "keep one"),
        ('inputs: {x: {file: "data\\new.npy"}}', "use single quotes"),
        ("outputs: {y: {compar: boxes}}", "did you mean 'compare'?"),
        ("tolerance: {mismatch: 5}", "at most 1"),
        ("tolerance: 0.1", "write a mapping"),
        ("env: {A=1: x}", "NAME: VALUE"),
    ],
)
def test_a_bad_value_gets_one_line_with_its_fix(keys, fix):
    (line,) = mistakes_in(f"models:\n- {{name: m, source: a.onnx, {keys}}}")
    assert line.startswith("models.yaml:2: ")
    assert fix in line


@pytest.mark.parametrize(
    ("text", "line", "fix"),
    [
        ("", 1, "this is not a zoo"),
        ("version: 1", 1, "'models' is missing"),
        ("models: {name: a}", 1, "write a list"),
        ("models:\n- name: a", 2, "'source' is missing"),
        ("models:\n- {name: a, source: 'http://example.com/a'}", 2, "https://"),
        ("models:\n- {name: a, source: 'hf://a/b/../../c'}", 2, "hf://OWNER/NAME@REVISION/FILE"),
        ("models:\n- {name: a, source: 'hf://a/b@..%2Fc/d'}", 2, "hf://OWNER/NAME@REVISION/FILE"),
        ("models:\n- {name: a, source: 'hf://datasets/a/b/c'}", 2, "only model repositories"),
        ("models:\n- {name: a, source: a}\n- {name: a, source: b}", 3, "defined on line 2"),
        ("default_suite: pt\nmodels: [{name: a, source: a, suites: pr}]", 1, "choose from 'pr'"),
        ("models: []\nversion: 2\nnew_key: 1", 2, "has version 2"),
        ("models:\n\t- name: a", 2, "spaces, not tabs"),
        ("version:\xa01\nmodels: []", 2, "no-break space on line 1"),
        ('models:\n- source: "models\\c.onnx"', 2, "single quotes"),
        ("models: [a\nversion: 1", 2, "from line 1"),
        ("models:\n- *missing", 2, "define the anchor"),
        ("models: &own [*own]", 1, "32 levels"),
        ("models: []\n---\nmodels: []", 3, "one document"),
        ("```yaml\nmodels: []\n```", 1, "remove the backticks"),
        ("%YAML 1.3\n---\nmodels: []", 1, "%YAML version"),
        ('models:\n- {name: a, source: a, env: {A: "\\ud800"}}', 2, "escapes"),
        ('models:\n- name: a\n  source: "\\UFFFFFFFF"', 3, "escapes"),
        ("models:\n- name: \x1b", 2, "control character"),
    ],
)
def test_a_bad_file_gets_one_line_with_its_fix(text, line, fix):
    (message,) = mistakes_in(text)
    assert message.startswith(f"models.yaml:{line}: ")
    assert fix in message


def test_a_legacy_encoding_is_refused_rather_than_guessed():
    with pytest.raises(UsageError, match=r"yaml:4: this is not UTF-8; save it as UTF-8"):
        parse_zoo(PLAIN.encode("cp1252"), "models.yaml")


def test_a_missing_zoo_names_the_option(tmp_path):
    with pytest.raises(UsageError, match=r"No such file.*--zoo"):
        load_zoo(tmp_path / "models.yaml")


def _nested_aliases(levels, width):
    lines = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * width)}]\n" for n in range(levels))
    return "a0: &a0 [x]\n" + "".join(lines)


OVER_A_LIMIT = {
    "size": ("#" * 600_000, "512 KiB"),
    "nesting": ("[" * 100, "32 levels"),
    "nesting by aliases": (_nested_aliases(levels=40, width=1), "32 levels"),
    "values": ("- 1\n" * 60_000, "60,000 keys and values"),
    "aliases": (_nested_aliases(levels=12, width=9), "200,000 values"),
    "defaults": (
        json.dumps({"defaults": {"suites": ["s"] * 2000}, "models": [{}] * 101}),
        "200,000 values",
    ),
    "cases": (
        json.dumps(
            {"models": [{"name": "a", "source": "a", "dims": dict.fromkeys(range(99), (1, 2))}]}
        ),
        "10,000 cases",
    ),
    "models": (
        "models:\n" + "".join(f"- {{name: m{n}, source: m}}\n" for n in range(10_001)),
        "10,000 cases",
    ),
}


@pytest.mark.parametrize(("text", "limit"), OVER_A_LIMIT.values(), ids=OVER_A_LIMIT)
def test_a_file_over_a_limit_is_refused_by_its_name(text, limit):
    (message,) = mistakes_in(text)
    assert limit in message


FRAGMENTS = [
    *"[]{}:,-&*!?|>'\"%#\n\t\0",
    "",
    "<<: ",
    "null",
    "1e999",
    "-1",
    "[[]]",
    "{a: b}",
    "!!x",
    "%YAML 1.0\n---\n",
    '"\\ud800"',
    '"\\U00110000"',
]


@seeded(300)
@given(mangled(PLAIN, FRAGMENTS))
def test_a_mangled_file_is_read_or_refused_but_never_crashes(text):
    with contextlib.suppress(UsageError):
        assert all(entry.name for entry in parse_zoo(text.encode(), "models.yaml").models)


def test_the_json_schema_is_current():
    """Refresh it with `python -m perfgate.zoo.json_schema > docs/models.schema.json`."""
    stored = DOCS / "models.schema.json"
    assert json.loads(stored.read_bytes()) == json.loads(zoo_json_schema())


def test_the_manual_has_a_sound_example_and_explains_every_key():
    manual = (DOCS / "zoo.md").read_text(encoding="utf-8")
    example = manual.split("```yaml\n")[1].split("```")[0]
    assert "encoder-b32-fp16-sequence_length128" in [
        case.id for case in select_cases(zoo_of(example))
    ]
    first_cells = "".join(line.split("|")[1] for line in manual.splitlines() if line[:1] == "|")
    assert not [key for key in Entry.model_fields if f"`{key}`" not in first_cells]


@pytest.mark.parametrize(
    "place", ["defaults: {%s}\nmodels: []", "models: [{name: a, source: a, %s}]"]
)
@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("budgets: {sise: 1MB}", "size"),
        ("thresholds: {step: 1%}", "steps"),
        ("inputs: {source: {fil: 1}}", "fill"),
        ("inputs: {backend: {fil: 1}}", "fill"),
        ("metrics: {m: {kind: topk, label: y}}", "labels"),
        ("dataset: {command: ['{dataset}'], comand: x}", "command"),
        ("backend: [engine, {serve: [a], devise: x}]", "device"),
        ("backend: {command: [a], parser: {regex: (.) (.), units: s}}", "unit"),
    ],
)
def test_an_unknown_key_is_held_against_those_of_its_own_mapping(place, written, meant):
    assert f"did you mean {meant!r}?" in str(mistakes_in(place % written))
