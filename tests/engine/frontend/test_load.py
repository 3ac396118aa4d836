"""Reading models: files, external data, and what is refused with which words."""

import os
import sys
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import perfgate_engine as pe
from tests.engine.frontend.harness import draws, normal, one_node, parse

WEIGHTS = normal(*draws(1), 200, 100)


def lookup_model(weights):
    model = parse("g (int64 i) => (float[?] y) { y = Gather (w, i) }")
    model.graph.initializer.append(weights)
    return model


def save_with_external_data(path, location, shape=WEIGHTS.shape, offset=0):
    weights = TensorProto(name="w", dims=shape, data_type=TensorProto.FLOAT)
    weights.data_location = TensorProto.EXTERNAL
    weights.external_data.add(key="location", value=str(location))
    weights.external_data.add(key="offset", value=str(offset))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(lookup_model(weights).SerializeToString())
    return path


def reads_weights(source):
    return np.array_equal(pe.compile(source).run({"i": 199})["y"], WEIGHTS[199])


def test_a_file_may_be_overwritten_once_it_is_read(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(lookup_model(numpy_helper.from_array(WEIGHTS, "w")), path)
    program = pe.compile(str(path))
    path.write_bytes(b"")
    assert np.array_equal(program.run({"i": 7})["y"], WEIGHTS[7])


def test_large_weights_of_every_encoding_are_read_from_a_file(tmp_path):
    listed = helper.make_tensor("w", TensorProto.FLOAT, WEIGHTS.shape, WEIGHTS.ravel())
    onnx.save(lookup_model(listed), tmp_path / "listed.onnx")
    assert reads_weights(tmp_path / "listed.onnx")
    nibbles = (np.arange(200_001) % 16).astype(helper.tensor_dtype_to_np_dtype(TensorProto.UINT4))
    model = parse("g () => (int32[?] y) { y = Cast <to = 6> (w) }")
    model.graph.initializer.append(numpy_helper.from_array(nibbles, "w"))
    onnx.save(model, tmp_path / "packed.onnx")
    assert np.array_equal(pe.compile(tmp_path / "packed.onnx").run({})["y"], nibbles.astype(int))


def test_a_damaged_file_is_a_model_error_or_still_a_model(tmp_path):
    path = tmp_path / "model.onnx"
    whole = lookup_model(numpy_helper.from_array(WEIGHTS, "w")).SerializeToString()
    for contents in (b"", b"version https://git-lfs", b"\xff" * 99, whole[:-50], whole[:50]):
        path.write_bytes(contents)
        with pytest.raises(pe.ModelError, match="not an ONNX model"):
            pe.compile(path)
    refused = 0
    for random in draws(300):
        damaged = bytearray(whole)
        damaged[random.integers(-40, 70)] = random.integers(256)
        path.write_bytes(damaged)
        try:
            pe.dry_run(path)
        except (pe.ModelError, pe.UnsupportedError):
            refused += 1
    assert refused > 100


def test_a_path_that_is_no_file_is_named(tmp_path):
    for path in (tmp_path / "missing.onnx", tmp_path):
        with pytest.raises(pe.ModelError, match=f"cannot read the model {path}"):
            pe.compile(path)


@pytest.mark.parametrize("offset", [0, 3, 4096])
def test_external_data_is_read_at_any_offset(tmp_path, offset):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/w.bin").write_bytes(bytes(offset) + WEIGHTS.tobytes())
    assert reads_weights(save_with_external_data(tmp_path / "m.onnx", "data/w.bin", offset=offset))


def test_a_model_of_three_gigabytes_runs_without_its_weights_being_copied(tmp_path):
    shape = (3 << 20, 256)
    with (tmp_path / "w.bin").open("wb") as file:
        file.seek((shape[0] - 1) * 1024)
        file.write(np.ones(256, np.float32).tobytes())
    path = save_with_external_data(tmp_path / "m.onnx", "w.bin", shape)
    tracemalloc.start()
    y = pe.compile(path).run({"i": -1})["y"]
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert y.tolist() == [1] * 256
    assert peak_bytes < 16 << 20


@pytest.mark.parametrize("route", ["parent", "absolute", "link", "linked folder", "backslashes"])
def test_external_data_may_not_leave_the_models_folder(tmp_path, route):
    outside, folder = tmp_path / "outside.bin", tmp_path / "model"
    outside.write_bytes(WEIGHTS.tobytes())
    folder.mkdir()
    (folder / "link.bin").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    location = {
        "parent": "../outside.bin",
        "absolute": outside,
        "link": "link.bin",
        "linked folder": "up/outside.bin",
        "backslashes": "..\\outside.bin",
    }[route]
    with pytest.raises(pe.ModelError, match="outside the model's folder"):
        pe.compile(save_with_external_data(folder / "m.onnx", location))


@pytest.mark.parametrize("blobs", ["models--org--name/blobs", "blobs/ab"])
def test_the_hub_caches_links_work(tmp_path, blobs):
    snapshot = tmp_path / "models--org--name/snapshots/abc/onnx"
    snapshot.mkdir(parents=True)
    model = save_with_external_data(tmp_path / blobs / "1111", "m.onnx_data")
    model.with_name("2222").write_bytes(WEIGHTS.tobytes())
    for name, blob in {"m.onnx": model, "m.onnx_data": model.with_name("2222")}.items():
        (snapshot / name).symlink_to(os.path.relpath(blob, snapshot))
    assert reads_weights(snapshot / "m.onnx")


def test_external_data_that_is_missing_or_short_says_so(tmp_path):
    path = save_with_external_data(tmp_path / "m.onnx", "w.bin")
    with pytest.raises(pe.ModelError, match=r"'w\.bin' is missing"):
        pe.compile(path)
    (tmp_path / "w.bin").write_bytes(WEIGHTS.tobytes()[:-4])
    with pytest.raises(pe.ModelError, match=r"'w\.bin' is too short"):
        pe.compile(path)
    with pytest.raises(pe.ModelError, match="pass the model's path"):
        pe.compile(onnx.load(path, load_external_data=False))


def chain(length):
    nodes = [helper.make_node("Add", [f"v{n}", "v0"], [f"v{n + 1}"]) for n in range(length)]
    model = parse(f"g (float[2] v0) => (float[2] v{length}) {{}}")
    model.graph.node.extend(nodes[n] for n in np.random.default_rng(0).permutation(length))
    return model


def test_nodes_may_come_in_any_order_and_be_deeper_than_the_recursion_limit():
    length = sys.getrecursionlimit() + 100
    assert pe.compile(chain(length)).run({"v0": [1, 2]})[f"v{length}"][0] == length + 1


def test_the_work_of_importing_grows_linearly():
    """Counts the front end's calls, which unlike seconds do not depend on the machine's load."""

    def calls(length):
        model, count = chain(length), 0

        def profiler(frame, event, argument):
            nonlocal count
            count += event == "call" and "frontend" in frame.f_code.co_filename

        sys.setprofile(profiler)
        try:
            pe.dry_run(model)
        finally:
            sys.setprofile(None)
        return count

    assert 9 < calls(600) / calls(60) <= 10


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("[a] y = Add (x, z)", r"node 'a' \(Add, opset 21\) needs 'z', which nothing defines"),
        ("[a] y = Neg (z)  z = Neg (y)", "depends on its own result"),
        ("[a] y = Neg (x)  [b] y = Abs (x)", "node 'b' .* writes 'y', as node 'a'"),
        ("[a] y = Add (x)", "node 'a' .* 'y' is missing"),
        ('[a] y = Sum (x, "")', "node 'a' .* an input is missing"),
        ("[a] y = Softmax <axis = 3> (x)", r"node 'a' .*float32\[2\] has no axis 3"),
    ],
)
def test_an_invalid_graph_names_the_node(nodes, message):
    with pytest.raises(pe.ModelError, match=message):
        pe.dry_run(parse(f"g (float[2] x) => (float[2] y) {{ {nodes} }}"))


def test_only_onnxs_own_domain_needs_an_opset():
    model = parse("g (float[2] x) => (float[2] y) { a = com.microsoft.Gelu (x)  y = Neg (a) }")
    assert pe.dry_run(model).steps
    del model.opset_import[:]
    with pytest.raises(pe.ModelError, match="names no opset"):
        pe.compile(model)


def test_a_function_that_calls_itself_is_refused():
    model = parse("""g (float[2] x) => (float[2] y) { y = local.F (x) }
        <domain: "local", opset_import: ["local": 1]> F (x) => (y) { y = local.F (x) }""")
    with pytest.raises(pe.ModelError, match="nested more than"):
        pe.dry_run(model)


def test_all_missing_operators_are_named_at_once_but_unused_ones_do_not_matter():
    model = parse("""g (float[2] x) => (float[2] y) {
        [first] a = local.Mystery (x)  y = local.Riddle (a)  unused = local.Dead (x) }""")
    message = r"^node 'first' \(local.Mystery, opset 1\): .* not supported; nor are local.Riddle$"
    with pytest.raises(pe.UnsupportedError, match=message):
        pe.compile(model)


def test_a_file_that_onnx_runtime_laid_out_for_one_processor_gets_advice():
    model = parse("g (float[2] x) => (float[2] y) { y = com.microsoft.nchwc.ReorderInput (x) }")
    with pytest.raises(pe.UnsupportedError, match="save it with ORT_ENABLE_EXTENDED"):
        pe.compile(model)


@pytest.mark.parametrize(
    ("operator", "attributes", "cause"),
    [
        ("Relu", {"colour": 1}, "attribute 'colour'"),
        ("MaxPool", {"kernel_shape": [1], "colour": 1}, "attribute 'colour'"),
        ("Gelu", {"approximate": "roughly"}, "approximate='roughly'"),
        ("Cast", {"to": TensorProto.STRING}, "string"),
        ("Relu", {"outputs": 2}, "output 1"),
    ],
)
def test_what_an_operator_lacks_is_refused_and_never_ignored(operator, attributes, cause):
    model, _ = one_node(operator, np.zeros((1, 1, 2), np.float32), **attributes)
    with pytest.raises(pe.UnsupportedError, match=rf"node 'it' \({operator}, opset 21\): {cause}"):
        pe.dry_run(model)
