"""The zoo's keys for users' own builds, parsers and references."""

import pytest

from perfgate.errors import UsageError
from perfgate.zoo import parse_zoo


def test_the_top_level_build_comes_before_a_models_own():
    zoo = parse_zoo(
        b"""
        setup: [[make]]
        python: venv\\bin\\python
        models: [{name: a, source: a.onnx, setup: [[dvc, pull]], reference: big.onnx}]
        """,
        "zoo",
    )

    (entry,) = zoo.models
    assert (entry.setup, entry.python) == ((("make",), ("dvc", "pull")), "venv/bin/python")
    assert entry.reference_entry.source.path == "big.onnx"


@pytest.mark.parametrize(
    ("keys", "fix"),
    [
        ("source: m.onnx, setup: [make, all]", "write a list of argument lists"),
        ("source: m.onnx, reference: orignal", "did you mean 'original'?"),
        ("source: {command: [export.sh]}", 'add "{model}"'),
        ("source: {comand: [x]}", "did you mean 'command'?"),
        ("backend: {command: [x], parser: tensorrt}", "write json, migraphx, trtexec"),
        ("backend: {command: [x], parser: {regex: '(', unit: s}}", "correct the regular"),
        ("backend: {command: [x], parser: {regex: 'x', unit: s}}", "put the number in a group"),
        ("backend: {command: [x], parser: {regex: '(x)'}}", "add `unit`"),
        ("backend: {command: [x], parser: {regex: '(x)', unit: m}}", "use ns, us, ms or s"),
        ("backend: {command: [x], parser: {regex: '(x)', units: s}}", "did you mean 'unit'?"),
        ("backend: {command: [x, '{outputs}']}", 'add "{inputs}"'),
    ],
)
def test_a_mistake_comes_with_its_line_and_its_fix(keys, fix):
    text = f"models:\n- {{name: original, source: m.onnx}}\n- {{name: m, {keys}}}"

    with pytest.raises(UsageError, match=r"^zoo:3: ") as raised:
        parse_zoo(text.encode(), "zoo")

    assert fix in raised.value.message
