"""ONNX Runtime writes every attribute's default into a model that it has optimised."""

from inspect import Parameter, signature

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnxruntime.capi._pybind_state import get_all_operator_schema

import perfgate_engine as pe
from perfgate_engine.frontend.registry import CONVERTERS, MICROSOFT
from tests.engine.frontend.harness import Fixed, check_model, draws, normal, one_node

(RANDOM,) = draws(1)


def packed_product(**settings):
    weights = Fixed(RANDOM.integers(0, 256, (8, 2, 16), np.uint8))
    operands = normal(RANDOM, 3, 64), weights, Fixed(normal(RANDOM, 16) / 16)
    sizes = {"K": 64, "N": 8, "block_size": 32}
    return one_node("MatMulNBits", *operands, domain=MICROSOFT, **sizes, **settings)


def attention(**settings):
    operands = [*normal(RANDOM, 3, 1, 4, 32), None, None, np.int32([3]), np.int32(4)]
    sizes = {"num_heads": 2, "kv_num_heads": 2, "outputs": 3}
    return one_node("GroupQueryAttention", *operands, domain=MICROSOFT, **sizes, **settings)


def test_converters_name_every_attribute_that_has_a_default():
    schemas = [x for x in get_all_operator_schema() if CONVERTERS.get((x.domain, x.name))]
    missing = {
        (schema.name, name)
        for schema in schemas
        if schema.domain == MICROSOFT
        for named in [signature(CONVERTERS[MICROSOFT, schema.name][-1].function).parameters]
        if all(x.kind is not Parameter.VAR_KEYWORD for x in named.values())
        for name, attribute in schema.attributes.items()
        if attribute._default_value and name not in named
    }
    assert any(schema.domain == MICROSOFT for schema in schemas) and not missing


@pytest.mark.parametrize("build", [packed_product, attention])
def test_an_optimised_model_gives_the_same_result(build, tmp_path):
    model, feeds = build()
    (node,) = model.graph.node
    # Something to take out, or the model is saved as it came.
    model.graph.node.insert(0, onnx.helper.make_node("Identity", ["x0"], ["same"]))
    node.input[0] = "same"
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    ort.InferenceSession(model.SerializeToString(), options)
    saved = onnx.load(options.optimized_model_filepath)
    assert len(saved.graph.node[-1].attribute) > len(node.attribute)
    check_model("cpu", saved, feeds)


@pytest.mark.parametrize(
    ("build", "name", "value"),
    [
        (packed_product, "weight_prepacked", 1),
        (attention, "causal", 0),
        (attention, "k_quant_type", "PER_TENSOR"),
        (attention, "v_quant_type", "PER_CHANNEL"),
        (attention, "sliding_window_cache", 1),
    ],
)
def test_another_value_than_the_default_is_refused_by_name(build, name, value):
    model, feeds = build(**{name: value})
    with pytest.raises(pe.UnsupportedError, match=f"{name}={value!r}"):
        pe.compile(model, "cpu").run(feeds)
