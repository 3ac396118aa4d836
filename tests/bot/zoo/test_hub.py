"""Models from a hub on loopback. Its client reads the environment on import, so it runs apart."""

import hashlib
import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from perfgate.zoo import model_digest
from tests.bot.zoo.fetcher import Fetcher
from tests.bot.zoo.file_server import COMMIT, serving
from tests.bot.zoo.samples import save_adder

WRONG_SHA256 = "0" * 64


@pytest.fixture(scope="module")
def hub():
    with serving() as server:
        server.token = "for-a-private-repository"
        yield server


@pytest.fixture(scope="module")
def environ(hub, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    return {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
        "HF_ENDPOINT": hub.url,
        "HF_HOME": str(home),
        "HF_HUB_CACHE": str(home / "moved"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_TOKEN": hub.token,
        "XDG_CACHE_HOME": str(home),
    }


@pytest.fixture(scope="module")
def fetch(environ):
    with Fetcher(environ) as fetcher:
        yield lambda *request: fetcher.ask(*request).answer()


@pytest.fixture
def model(tmp_path):
    return save_adder(tmp_path / "model.onnx").read_bytes()


def publish_with_data(hub, folder, repository):
    """The branch has moved on by the time that the data is asked for."""
    path = save_adder(folder / "model.onnx")
    (folder / "data").mkdir()
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="data/w.bin")
    weights = (folder / "data/w.bin").read_bytes()
    hub.files[f"/{repository}/resolve/main/onnx/model.onnx"] = path.read_bytes()
    hub.files[f"/{repository}/resolve/main/onnx/data/w.bin"] = bytes(len(weights))
    hub.files[f"/{repository}/resolve/{COMMIT}/onnx/data/w.bin"] = weights
    return path


@pytest.mark.parametrize(
    ("written", "sent"), [("refs/pr/3", "refs%2Fpr%2F3"), ("fix%2Fbias", "fix%2Fbias")]
)
def test_a_revision_may_hold_slashes(hub, environ, fetch, model, written, sent):
    hub.files[f"/owner/slashes/resolve/{sent}/model.onnx"] = model
    path = Path(fetch(f"hf://owner/slashes@{written}/model.onnx"))
    assert path.read_bytes() == model
    assert path.is_relative_to(environ["HF_HUB_CACHE"])


def test_external_data_comes_from_the_models_commit_as_plain_files(hub, fetch, tmp_path):
    original = publish_with_data(hub, tmp_path, "owner/large")
    path = Path(fetch("hf://owner/large/onnx/model.onnx"))
    assert onnx.load(path) == onnx.load(original)
    (path.parent / "data/w.bin").write_bytes(b"damaged")
    assert model_digest(Path(fetch("hf://owner/large/onnx/model.onnx"))) == model_digest(original)


@pytest.mark.parametrize("is_pinned", [False, True])
def test_a_damaged_copy_is_replaced(hub, fetch, model, is_pinned):
    hub.files[f"/owner/damaged/resolve/{COMMIT}/model.onnx"] = model
    source = f"hf://owner/damaged@{COMMIT}/model.onnx"
    path = Path(fetch(source))
    path.write_bytes(b"damaged")
    assert fetch(source, hashlib.sha256(model).hexdigest() if is_pinned else "") == str(path)
    assert path.read_bytes() == model


def test_a_fresh_download_with_the_wrong_checksum_is_not_repeated(hub, fetch, model):
    hub.files[file := "/owner/changed/resolve/main/model.onnx"] = model
    answer = fetch("hf://owner/changed/model.onnx", WRONG_SHA256)
    assert answer.startswith("UsageError the checksum")
    assert hub.downloads.count(file) == 1


@pytest.mark.parametrize(
    ("status", "code", "answer"),
    [
        (401, "RepoNotFound", "UsageError the hub has no repository owner/refused;"),
        (403, "GatedRepo", "UsageError owner/refused is gated; accept its terms"),
        (404, "RevisionNotFound", "UsageError owner/refused has no revision 'v2';"),
        (404, "EntryNotFound", "UsageError owner/refused has no file 'model.onnx' at 'v2';"),
        (403, None, "UsageError the hub answered with HTTP 403"),
        (501, None, "RunError the hub answered with HTTP 501"),
    ],
)
def test_each_refusal_is_named(hub, fetch, status, code, answer):
    file = "/owner/refused/resolve/v2/model.onnx"
    hub.files[file], hub.error_codes[file] = status, code
    assert fetch("hf://owner/refused@v2/model.onnx").startswith(answer)


def test_a_name_that_the_hub_forbids_is_a_wrong_source(fetch):
    assert fetch("hf://owner/a--b/model.onnx").startswith("UsageError owner/a--b cannot be")


def test_offline_only_what_was_fetched_before_is_found(hub, environ, fetch, tmp_path):
    publish_with_data(hub, tmp_path, "owner/offline")
    source = "hf://owner/offline/onnx/model.onnx"
    path = fetch(source)
    with Fetcher(environ | {"HF_HUB_OFFLINE": "1"}) as offline:
        assert offline.ask(source).answer() == path
        assert offline.ask(source, WRONG_SHA256).answer().startswith("UsageError the checksum")
        assert offline.ask("hf://owner/offline/new.onnx").answer().endswith("unset HF_HUB_OFFLINE")


def test_a_dataset_comes_from_a_repository_of_datasets(hub, environ):
    np.savez(rows := io.BytesIO(), x=np.ones(3))
    hub.files["/datasets/acme/rows/resolve/main/val.npz"] = rows.getvalue()
    code = """
from perfgate.zoo import Entry, fetching
entry = Entry(name="m", source="m.onnx", dataset="hf://datasets/acme/rows/val.npz")
print(fetching.open_dataset(entry, None).count(["x"]))
"""
    assert subprocess.check_output([sys.executable, "-c", code], env=environ).strip() == b"3"
