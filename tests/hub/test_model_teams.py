"""The changes in docs/guides/quality.md, made to pretrained models."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from onnx import numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from sklearn.linear_model import LogisticRegression

from tests.hub import networks

pytestmark = pytest.mark.hub

# Speed is not the subject here, and a loaded machine must not decide a row.
DEFAULTS = {"backend": "onnxruntime", "threshold": "90%", "dataset": "val.npz"}


def start(project, names, **keys):
    project.git("config", "core.compression", "0")
    entries = ({"name": name, "source": f"{name}.onnx"} for name in names)
    project.zoo(*entries, defaults=DEFAULTS | keys)
    project.branch()


def verdicts(checked):
    print(checked.markdown)
    return {row["model"]: row["verdict"] for row in checked.report["cases"]}


def test_minilm_to_the_hubs_int8_file_is_green_and_to_one_with_wrong_scales_red(project):
    full, int8 = (
        Path(hf_hub_download(networks.MINILM, f"onnx/{name}.onnx")).read_bytes()
        for name in ("model", "model_quantized")
    )
    rows = networks.tokenised(networks.MINILM, networks.paragraphs(48, 8), 32)
    np.savez(project.root / "val.npz", **rows, token_type_ids=0 * rows["input_ids"])
    for name in ("good", "wrong"):
        project.write(f"{name}.onnx", full)
    start(project, ("good", "wrong"), outputs={"last_hidden_state": {"compare": "cosine"}})
    ruined = onnx.load_from_string(int8)
    for tensor in ruined.graph.initializer:
        if tensor.name.endswith("_scale") and "MatMul" in tensor.name:
            tensor.CopyFrom(numpy_helper.from_array(2 * numpy_helper.to_array(tensor), tensor.name))
    project.write("good.onnx", int8)
    project.write("wrong.onnx", ruined)

    checked = project.check()

    assert verdicts(checked) == {"good": "pass", "wrong": "fail"}
    assert "has cosine 0.9" in checked.markdown and "size went from" in checked.markdown
    assert "mean cosine" in checked.row("wrong")["accuracy"]["reason"]


def test_distilgpt2_from_8_bits_to_4_is_red_by_perplexity_and_by_kl(project):
    def quantised(bits, block_size):
        quantiser = MatMulNBitsQuantizer(networks.distilgpt2(32), bits=bits, block_size=block_size)
        quantiser.process()
        return quantiser.model.model

    ids = networks.tokenised(networks.DISTILGPT2, networks.paragraphs(6, 32), 32)["input_ids"]
    np.savez(project.root / "val.npz", input_ids=ids)
    project.write("gpt.onnx", quantised(8, 32))
    metrics = {"perplexity": {"kind": "perplexity", "max_drop": "5%"}}
    start(project, ["gpt"], outputs={"logits": {"compare": "logits"}}, metrics=metrics)
    project.write("gpt.onnx", quantised(4, 256))

    checked = project.check("--budget", "0")

    assert verdicts(checked) == {"gpt": "fail"}
    reason = checked.row("gpt")["accuracy"]["reason"]
    assert "perplexity went from" in reason and "KL divergence" in reason


def calibrated(project, name, images):
    batches = iter({"image": each} for each in np.split(images, 4))

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(batches, None)

    path, unsigned = project.root / f"{name}.onnx", quantization.QuantType.QUInt8
    quantization.quantize_static(
        path, path, Reader(), activation_type=unsigned, weight_type=unsigned
    )


def test_a_classifiers_changes_are_decided_by_its_top1_and_its_interface(project):
    images, labels = networks.digits()
    session = onnxruntime.InferenceSession(networks.resnet_features().SerializeToString())
    (features,) = session.run(None, {"image": images[:1000]})

    def trained(rows):
        head = LogisticRegression(C=0.1, max_iter=300).fit(features[:rows], labels[:rows])
        return networks.resnet_features(head)

    names, model = ("real", "noise", "tuned", "fixed", "cheat"), trained(200)
    for name in names:
        project.write(f"{name}.onnx", model)
    np.savez(project.root / "val.npz", image=images[1000:], label=labels[1000:])
    start(project, names, metrics={"top1": {"kind": "accuracy", "max_drop": "1%"}})
    calibrated(project, "real", images[:200])
    noise = np.random.default_rng(0).standard_normal(images[:200].shape, np.float32)
    for name in ("noise", "cheat"):
        calibrated(project, name, noise)
    project.write("tuned.onnx", trained(1000))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    project.write("fixed.onnx", model)
    np.savez(project.root / "easy.npz", image=images[:20], label=np.zeros(20, int))
    zoo = json.loads((project.root / "models.yaml").read_text())
    zoo["models"][-1] |= {"dataset": "easy.npz", "metrics": {"top1": {"kind": "topk", "min": 0}}}
    project.write("models.yaml", json.dumps(zoo))

    checked = project.check()

    assert verdicts(checked) == dict.fromkeys(names, "fail") | {"real": "pass", "tuned": "pass"}
    top1 = {name: checked.row(name)["metrics"][0] for name in names}
    assert top1["noise"]["status"] == "fail" and top1["cheat"] == top1["noise"]
    assert top1["tuned"]["head"] > top1["tuned"]["base"]
    assert "axis 0 (batch) of input image is now fixed at 1" in checked.markdown
    assert "edits the dataset of cheat" in checked.markdown
