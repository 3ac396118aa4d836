"""Model files from paths and URLs, and the cache that holds them."""

import hashlib
from email.utils import formatdate

import onnx
import pytest

from perfgate.errors import RunError, UsageError
from perfgate.zoo import fetch_model, make_inputs, model_digest
from perfgate.zoo.download import token_variable
from perfgate.zoo.model_file import external_files
from perfgate.zoo.tensorflow_files import find_tensorflow_model
from tests.bot.zoo.fetcher import Fetcher
from tests.bot.zoo.file_server import serving
from tests.bot.zoo.samples import case_of, save_adder, save_model

CONTENT = b"weights" * 1000
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def server():
    with serving() as server:
        server.files["/model.onnx"] = CONTENT
        yield server


@pytest.fixture
def fetch(tmp_path):
    return lambda source, keys="": fetch_model(case_of(keys, source).entry, tmp_path)


def test_a_path_is_relative_to_the_zoo_and_held_to_its_checksum(fetch, tmp_path):
    (tmp_path / "a.onnx").write_bytes(CONTENT)
    assert fetch("a.onnx", f"sha256: {SHA256.upper()}") == tmp_path / "a.onnx"
    with pytest.raises(UsageError, match=f"is {SHA256}, but the zoo expects 0+;"):
        fetch("a.onnx", f"sha256: {'0' * 64}")
    with pytest.raises(UsageError, match=r"b\.onnx: No such file"):
        fetch("b.onnx")


@pytest.mark.parametrize(
    ("file", "source", "kind"),
    [
        ("frozen.pb", "frozen.pb", "graphdef"),
        ("net/saved_model.pb", "net", "saved-model"),
        ("net/saved_model.pb", "net/saved_model.pb", "saved-model"),
        ("my net.h5", "my net.h5", "keras"),
        ("net.tflite", "net.tflite", "tflite"),
    ],
)
def test_a_tensorflow_model_is_recognised(fetch, tmp_path, file, source, kind):
    (tmp_path / "net").mkdir()
    (tmp_path / file).write_bytes(b"\x0a\x10\x0a\x01x\x12\x0bPlaceholder")
    assert find_tensorflow_model(fetch(source)).format == kind
    assert fetch(source, "backend: {command: [./bench.sh]}") == tmp_path / source


def test_an_onnx_model_may_be_named_like_a_tensorflow_one(fetch, tmp_path):
    save_adder(tmp_path / "model.pb")
    assert find_tensorflow_model(fetch("model.pb")) is None


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not an ONNX model"),
        (b"<html>\xff", "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_file_that_is_no_model_says_what_it_is(tmp_path, content, cause):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(UsageError, match=cause):
        make_inputs(case_of(), tmp_path / "model.onnx", tmp_path)


def test_the_digest_covers_external_data_inside_the_models_folder(tmp_path):
    path = save_adder(tmp_path / "model.onnx", external=True)
    before = model_digest(path)
    (tmp_path / "weights.bin").write_bytes(bytes(2048))
    assert model_digest(path) != before
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(UsageError, match="put that file beside the model"):
        model_digest(path)
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../weights.bin"
    path.write_bytes(model.SerializeToString())
    with pytest.raises(UsageError, match="outside its own folder"):
        model_digest(path)


def test_external_data_is_found_inside_functions_and_their_branches(tmp_path):
    branch = "b () => (float[1] z) { z = Constant<value = float[1] {1}>() }"
    function = f"""<domain: "local", opset_import: ["": 18]>
        f (c) => (y) {{ y = If<then_branch = {branch}, else_branch = {branch}>(c) }}"""
    path = save_model(tmp_path / "m.onnx", "(bool c) => (float y) { y = local.f(c) }", function)
    model = onnx.load(path)
    tensor = model.functions[0].node[0].attribute[0].g.node[0].attribute[0].t
    tensor.external_data.add(key="location", value="constant.bin")
    assert external_files(model) == ["constant.bin"]


def test_a_url_is_downloaded_once_and_again_if_the_copy_is_damaged(fetch, server):
    path = fetch(f"{server.url}/model.onnx")
    assert fetch(f"{server.url}/model.onnx") == path
    assert len(server.downloads) == 1
    path.write_bytes(CONTENT[::-1])
    assert fetch(f"{server.url}/model.onnx").read_bytes() == CONTENT


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"ETag": ""},
        {"ETag": "W/same"},
        {"ETag": "same", "Last-Modified": formatdate(2**32, usegmt=True)},
    ],
    ids=["a tag", "no tag", "a weak tag", "a date that has not settled"],
)
def test_a_url_without_a_checksum_gives_what_it_serves_now(fetch, server, headers):
    server.headers = headers
    fetch(f"{server.url}/model.onnx")
    server.files["/model.onnx"] = CONTENT[::-1]
    assert fetch(f"{server.url}/model.onnx").read_bytes() == CONTENT[::-1]
    server.files["/model.onnx"] = 404
    with pytest.raises(UsageError, match="HTTP 404"):
        fetch(f"{server.url}/model.onnx")


def test_an_old_date_or_a_checksum_spares_the_download(fetch, server):
    server.headers = {"ETag": "", "Last-Modified": formatdate(0, usegmt=True)}
    assert fetch(f"{server.url}/model.onnx") == fetch(f"{server.url}/model.onnx")
    assert len(server.downloads) == 1
    fetch(f"{server.url}/model.onnx", f"sha256: {SHA256}")
    server.files["/model.onnx"] = 503
    assert fetch(f"{server.url}/model.onnx", f"sha256: {SHA256}").read_bytes() == CONTENT


def test_a_new_checksum_downloads_the_same_url_again(fetch, server):
    server.files["/model.onnx"] = b"old"
    old = fetch(f"{server.url}/model.onnx", f"sha256: {hashlib.sha256(b'old').hexdigest()}")
    server.files["/model.onnx"] = CONTENT
    new = fetch(f"{server.url}/model.onnx", f"sha256: {SHA256}")
    assert (old.read_bytes(), new.read_bytes()) == (b"old", CONTENT)


def test_a_truncated_or_changed_download_is_not_kept(fetch, server, model_cache):
    server.truncate = True
    with pytest.raises(RunError, match=r"download of .* failed"):
        fetch(f"{server.url}/model.onnx")
    server.truncate = False
    with pytest.raises(UsageError, match="checksum"):
        fetch(f"{server.url}/model.onnx", f"sha256: {'0' * 64}")
    assert not [path for path in model_cache.iterdir() if path.is_dir()]


@pytest.mark.parametrize(("status", "error"), [(404, UsageError), (408, RunError), (503, RunError)])
def test_an_http_error_is_named_without_the_urls_secrets(fetch, server, status, error):
    server.files["/model.onnx"] = status
    with pytest.raises(error, match=f"HTTP {status}") as caught:
        fetch(f"{server.url}/model.onnx?signature=secret".replace("//", "//me:secret@"))
    assert "secret" not in caught.value.message


def test_a_redirect_is_followed_unless_it_is_unsafe(fetch, server):
    server.files["/moved"] = "/model.onnx"
    server.files["/unsafe"] = f"{server.url}/model.onnx".replace("http", "ftp")
    assert fetch(f"{server.url}/moved").read_bytes() == CONTENT
    with pytest.raises(UsageError, match="which is not https"):
        fetch(f"{server.url}/unsafe")


@pytest.mark.parametrize("target", ["/moved", "http://[", "http://127.0.0.1:99999/"])
def test_a_redirect_that_leads_nowhere_is_a_wrong_source(fetch, server, target):
    server.files["/moved"] = target
    with pytest.raises(UsageError, match="where it redirects to"):
        fetch(f"{server.url}/moved")


def test_a_login_page_is_not_kept_as_the_model(fetch, server):
    server.files["/model.onnx"] = b"\n<!DOCTYPE html><title>Sign in</title>"
    with pytest.raises(UsageError, match=r"is a web page.*PERFGATE_127_0_0_1_TOKEN"):
        fetch(f"{server.url}/model.onnx")
    server.files["/model.onnx"] = CONTENT
    assert fetch(f"{server.url}/model.onnx").read_bytes() == CONTENT


def test_a_failed_handshake_says_how_to_trust_a_certificate(fetch, server):
    with pytest.raises(RunError, match="REQUESTS_CA_BUNDLE"):
        fetch(f"{server.url}/model.onnx".replace("http", "https"))


def test_no_text_in_a_url_leaves_the_cache(fetch, server, model_cache):
    server.files["/..%2F..%2Fa.%2F..%2Fb"] = CONTENT
    assert fetch(f"{server.url}/..%2F..%2Fa.%2F..%2Fb").resolve().parents[1] == model_cache


def test_a_cache_that_cannot_be_written_names_the_fix(fetch, server, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(RunError, match="XDG_CACHE_HOME"):
        fetch(f"{server.url}/model.onnx")


def test_a_killed_download_leaves_neither_a_lock_nor_half_a_file(fetch, server, model_cache):
    server.may_finish.clear()
    with Fetcher() as killed:
        killed.ask(f"{server.url}/model.onnx", SHA256)
        assert server.half_sent.wait(60)
        killed.kill()
    server.may_finish.set()
    path = fetch(f"{server.url}/model.onnx", f"sha256: {SHA256}")
    assert path.read_bytes() == CONTENT
    assert [each for each in model_cache.iterdir() if each.is_dir()] == [path.parent]


def test_two_processes_share_one_download(server):
    server.may_finish.clear()
    with Fetcher() as first, Fetcher() as second:
        first.ask(f"{server.url}/model.onnx")
        second.ask(f"{server.url}/model.onnx")
        assert server.half_sent.wait(60)
        server.may_finish.set()
        assert first.answer() == second.answer()
    assert len(server.downloads) == 1


def test_no_two_hosts_share_a_token():
    hosts = ["a.b.com", "a-b.com", "a_b.com", "a..b.com", "a.-b.com", "a-.b.com", "a.b.com.evil.io"]
    hosts += ["s.com", "ß.com", "ss.com", "\u017f.com"]

    assert len({token_variable(f"https://{host}/m") for host in hosts}) == len(hosts)
    assert token_variable("https://x@A-b.com:8443/m") == "PERFGATE_A__B_COM_TOKEN"
