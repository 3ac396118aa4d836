"""The project's own zoo: each model runs on its seeded inputs, and its outputs follow them."""

import importlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from perfgate.zoo import RecipeSource, fetch_model, find_case, load_zoo, make_inputs, select_cases
from perfgate.zoo.building import recipe_module, recipe_names
from perfgate.zoo.recipes import torch_module
from perfgate.zoo.recipes.flux import FluxSize, write_flux
from perfgate.zoo.recipes.llama import LlamaSize, write_llama
from perfgate.zoo.recipes.quantised_products import FP8, INT8, quantise_products
from tests.bot.zoo.samples import case_of

ROOT = Path(__file__).parents[3]
ZOO = load_zoo(ROOT / "models.yaml")
# Over twice the fp16 limit on the relative L2 error.
MIN_MOVEMENT = 0.05
QUICK = [case.entry.name for case in select_cases(ZOO, "quick")]
WITHOUT_TORCH = [*QUICK, "gru", "unet", "yolo", "dlrm", "dit-block"]
FROM_TORCH = [
    *("resnet50", "resnext50", "densenet121", "inception-v3", "mobilenet-v2", "vit-base"),
    *("inception-v4", "dpn92", "nasnet", "mask-rcnn"),
    *("bert-base", "bert-large", "distilgpt2", "whisper-encoder", "whisper-decoder"),
]
QUANTISED = ["resnet50-int8", "bert-base-int8", "bert-base-fp8", "bert-base-dynamic-int8"]
TINY_LLAMA = LlamaSize(2, width=64, heads=4, kv_heads=2, feed_forward_width=96, vocabulary=20_000)
INT4_LLAMA = replace(TINY_LLAMA, int4_block=32)


def run(path, *feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    names = [output.name for output in session.get_outputs()]
    return [dict(zip(names, session.run(None, each), strict=True)) for each in feeds]


def distance(actual, expected):
    if actual.shape != expected.shape:
        return np.inf
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def assert_outputs_follow_inputs(case, path):
    first, second = run(path, *(make_inputs(case, path, ROOT, seed) for seed in (0, 1)))
    for name in first:
        assert np.isfinite(first[name]).all()
        assert distance(second[name], first[name]) > MIN_MOVEMENT
    return first


def write(name, path):
    """Build in this process, which spares starting one."""
    importlib.import_module(recipe_module(name)).write(path)
    return path


def test_the_zoo_uses_every_recipe_and_no_other():
    used = {entry.source.name for entry in ZOO.models if isinstance(entry.source, RecipeSource)}
    assert used == set(recipe_names())


def test_nightly_covers_at_least_40_cases_and_all_of_pr():
    quick, pr, nightly = (
        {case.id for case in select_cases(ZOO, suite)} for suite in ("quick", "pr", "nightly")
    )
    assert quick < pr < nightly
    assert len(nightly) >= 40


@pytest.mark.parametrize("name", WITHOUT_TORCH)
def test_a_recipe_is_valid_has_a_free_batch_and_follows_its_inputs(name, tmp_path):
    path = write(name, tmp_path / "model.onnx")
    onnx.checker.check_model(path, full_check=True)
    outputs = assert_outputs_follow_inputs(find_case(name, ROOT / "models.yaml", batch=2), path)
    assert {len(values) for values in outputs.values()} == {2}


def test_another_process_builds_the_same_bytes(tmp_path):
    built = fetch_model(find_case("shufflenet", ROOT / "models.yaml").entry, ROOT)
    assert built.read_bytes() == write("shufflenet", tmp_path / "model.onnx").read_bytes()


def test_the_encoders_mask_hides_the_padding(tmp_path):
    path = write("small-encoder", tmp_path / "model.onnx")
    feeds = make_inputs(find_case("small-encoder", ROOT / "models.yaml"), path, ROOT)
    mask = feeds["attention_mask"]
    plain, other_padding, unmasked = (
        outputs["pooler_output"]
        for outputs in run(
            path,
            feeds,
            feeds | {"input_ids": feeds["input_ids"] * mask},
            feeds | {"attention_mask": np.ones_like(mask)},
        )
    )
    assert np.array_equal(other_padding, plain)
    assert distance(unmasked, plain) > MIN_MOVEMENT


@pytest.mark.parametrize("size", [TINY_LLAMA, replace(TINY_LLAMA, kv_heads=4), INT4_LLAMA])
def test_a_llama_step_from_the_cache_equals_a_longer_prefill(size, tmp_path):
    write_llama(size, tmp_path / "whole.onnx", length=6)
    write_llama(size, tmp_path / "start.onnx", length=5)
    write_llama(size, tmp_path / "step.onnx", length=1, past=5)
    ids = make_inputs(case_of("batch: 2"), tmp_path / "whole.onnx", ROOT)["input_ids"]
    (whole,) = run(tmp_path / "whole.onnx", {"input_ids": ids})
    (start,) = run(tmp_path / "start.onnx", {"input_ids": ids[:, :5]})
    del start["logits"]
    past = {name.replace("present", "past_key_values"): start[name] for name in start}
    (step,) = run(tmp_path / "step.onnx", {"input_ids": ids[:, 5:], **past})
    assert max(distance(step[name], whole[name]) for name in whole) < 5e-3
    assert_outputs_follow_inputs(case_of(), tmp_path / "step.onnx")


def test_a_small_flux_is_valid_and_follows_each_of_its_inputs(tmp_path):
    path = tmp_path / "flux.onnx"
    write_flux(FluxSize(2, 2, width=32, head_width=16, side=3, words=4), path)
    onnx.checker.check_model(path, full_check=True)
    feeds, others = (make_inputs(case_of("batch: 2"), path, ROOT, seed) for seed in (0, 1))
    first, *changed = run(path, feeds, *(feeds | {name: others[name]} for name in feeds))
    assert first["velocity"].shape == (2, 9, 64)
    assert min(distance(each["velocity"], first["velocity"]) for each in changed) > 5e-3


def test_streamed_weights_are_external_repeatable_and_have_no_gaps(tmp_path):
    for name in ("a.onnx", "b.onnx"):
        write_llama(TINY_LLAMA, tmp_path / name, length=4)
    assert (tmp_path / "a.onnx.data").read_bytes() == (tmp_path / "b.onnx.data").read_bytes()
    assert (tmp_path / "a.onnx").stat().st_size < 50_000
    weights = map(onnx.numpy_helper.to_array, onnx.load(tmp_path / "a.onnx").graph.initializer)
    embeddings = next(each for each in weights if each.shape == (20_000, 64))
    assert embeddings.astype(np.float32).std(axis=1).min() > 0.5


@pytest.mark.parametrize(("dtype", "most"), [(INT8, 0.05), (FP8, 0.15)])
def test_quantised_products_have_narrow_weights_and_nearly_the_same_result(dtype, most, tmp_path):
    path, narrow = write("small-encoder", tmp_path / "model.onnx"), tmp_path / "narrow.onnx"
    case = find_case("small-encoder", ROOT / "models.yaml", batch=2)
    model = onnx.load(path)
    quantise_products(model, dtype, make_inputs(case, path, ROOT, 1))
    # fp8 came with these versions.
    model.ir_version, model.opset_import[0].version = 9, 19
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, narrow)

    weights = map(onnx.numpy_helper.to_array, model.graph.initializer)
    assert sum(each.dtype == dtype and each.ndim == 2 for each in weights) == 4 * 6 + 1
    (before,), (after,) = (run(each, make_inputs(case, path, ROOT)) for each in (path, narrow))
    assert all(1e-3 < distance(after[name], before[name]) < most for name in before)


@pytest.mark.zoo
@pytest.mark.parametrize("name", FROM_TORCH)
def test_an_export_follows_its_inputs_and_agrees_with_its_torch_module(name):
    import torch

    case = find_case(name, ROOT / "models.yaml", batch=1 if name == "mask-rcnn" else 3)
    path = fetch_model(case.entry, ROOT)
    exported = assert_outputs_follow_inputs(case, path)
    outputs = torch_module(name)(*map(torch.from_numpy, make_inputs(case, path, ROOT).values()))
    for actual, expected in zip(outputs, exported.values(), strict=True):
        assert distance(actual.numpy(), expected) < 1e-4


@pytest.mark.parametrize(
    "name",
    [
        *(pytest.param(name, marks=pytest.mark.zoo) for name in QUANTISED),
        *(pytest.param(name, marks=pytest.mark.hub) for name in ("minilm", "minilm-int8", "piper")),
    ],
)
def test_a_quantised_or_hub_model_follows_its_inputs_and_is_repeatable(name):
    case = find_case(name, ROOT / "models.yaml")
    path = fetch_model(case.entry, ROOT)
    first = assert_outputs_follow_inputs(case, path)
    _, again = run(path, *[make_inputs(case, path, ROOT)] * 2)
    assert all(np.array_equal(again[name], first[name]) for name in first)
