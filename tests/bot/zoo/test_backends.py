"""The forms of the `backend` key."""

import pytest

from perfgate.errors import UsageError
from perfgate.zoo import parse_zoo, select_cases


def ids(text):
    return [case.id for case in select_cases(parse_zoo(text.encode(), "zoo"))]


def test_the_first_backend_keeps_its_id_and_the_others_add_their_names():
    listed = "backend: [onnxruntime, openvino, {module: my_engine.backend}]"
    wanted = ["m-b1-fp32", "m-b1-fp32-openvino", "m-b1-fp32-my_engine"]

    assert ids(f"models: [{{name: m, source: m.onnx, {listed}}}]") == wanted
    assert ids(f"defaults: {{{listed}}}\nmodels: [{{name: m, source: m.onnx}}]") == wanted


def test_entries_of_one_name_add_their_backend_only_where_ids_would_meet():
    zoo = """
    defaults: {source: m.onnx}
    models:
      - {name: m}
      - {name: m, backend: onnxruntime, batch: 8}
      - {name: m, backend: openvino, options: {NUM_STREAMS: 1}}
    """

    assert ids(zoo) == ["m-b1-fp32", "m-b8-fp32", "m-b1-fp32-openvino"]


@pytest.mark.parametrize(
    ("backend", "said"),
    [
        ("[engine, engine]", "already defined"),
        ("[engine, openvin]", "write engine, onnxruntime, openvino"),
        ("[]", "write engine"),
        ("{modul: my_engine}", "unknown key 'modul'.*module"),
        ("{module: src/backend.py}", "the name that `import` takes"),
        ("{serve: ./adapter --fast}", "list of arguments"),
        ("{serve: [./adapter, '{model}']}", "would be passed as typed"),
        ("{serve: [./adapter], parser: json}", "unknown key 'parser'"),
        ("{command: [./bench], accuracy_command: [./run]}", "to accuracy_command"),
    ],
)
def test_a_mistake_gets_its_fix(backend, said):
    with pytest.raises(UsageError, match=said):
        ids(f"models: [{{name: m, source: m.onnx, backend: {backend}}}]")
