"""Every form of a dataset gives the same rows, and a bad one an error that names the cause."""

import numpy as np
import onnx
import pyarrow as pa
import pytest
from pyarrow import parquet

from perfgate.errors import UsageError
from perfgate.zoo import datasets, parse_zoo, select_cases
from perfgate.zoo.fetching import open_dataset
from perfgate.zoo.inputs import InputMaker
from tests.bot.zoo.file_server import serving

IDS = np.arange(44).reshape(11, 4)
LABELS = np.arange(11)


@pytest.fixture
def maker(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "_BLOCK_BYTES", 200)
    graph = "g (int64[N, T] ids, int64[N, T] kind) => (int64[N, T] y) { y = Add(ids, kind) }"
    onnx.save(onnx.parser.parse_model(graph), tmp_path / "m.onnx")

    def make(dataset, keys="inputs: {kind: {fill: 1}}"):
        zoo = f"models: [{{name: m, source: m.onnx, batch: 2, dataset: '{dataset}', {keys}}}]"
        (case,) = select_cases(parse_zoo(zoo.encode(), "zoo"))
        return InputMaker(case, tmp_path / "m.onnx", tmp_path, open_dataset(case.entry, tmp_path))

    return make


def rows_of(maker):
    found = {}
    for stack in maker.stacks(2, ["label"]):
        assert stack.feeds["ids"].shape == stack.feeds["kind"].shape
        assert stack.feeds["ids"].shape[:2] == (stack.runs, 2)
        rows = stack.feeds["ids"].reshape(2 * stack.runs, -1)
        for number, row, label in zip(
            stack.block.numbers, rows, stack.block.arrays["label"], strict=False
        ):
            assert found.setdefault(number, row.tolist()) == row.tolist() and label == number
    return [found[number] for number in range(maker.rows)]


def as_parquet(path, ids):
    parquet.write_table(pa.table({"ids": ids, "label": LABELS, "text": ["a"] * 11}), path)


SAVERS = {
    "plain.npz": lambda path: np.savez(path, ids=IDS, label=LABELS, classes=["a", "b"]),
    "small.npz": lambda path: np.savez_compressed(path, ids=IDS.astype(">i2"), label=LABELS),
    "pandas.npz": lambda path: np.savez(path, ids=np.asfortranarray(IDS), label=LABELS),
    "lists.parquet": lambda path: as_parquet(path, IDS.tolist()),
    "tensors.parquet": lambda path: as_parquet(
        path, pa.FixedShapeTensorArray.from_numpy_ndarray(IDS)
    ),
}


@pytest.mark.parametrize("name", SAVERS)
def test_each_form_gives_every_row_and_times_the_first(maker, tmp_path, name):
    SAVERS[name](tmp_path / name)

    assert rows_of(maker(name)) == IDS.tolist()
    assert maker(name).make(0)["ids"].tolist() == IDS[:2].tolist()


def test_rows_of_different_lengths_are_never_padded(maker, tmp_path):
    ragged = [row[: 1 + at % 3].tolist() for at, row in enumerate(IDS)]
    as_parquet(tmp_path / "rows.parquet", ragged)
    (tmp_path / "rows").mkdir()
    for at, row in enumerate(ragged):
        np.savez(tmp_path / f"rows/{at:02}.npz", ids=[row], label=[at])

    assert rows_of(maker("rows.parquet")) == rows_of(maker("rows")) == ragged


def test_a_dataset_is_downloaded_like_a_model(maker, tmp_path):
    SAVERS["plain.npz"](tmp_path / "plain.npz")
    with serving() as server:
        server.files["/val.npz"] = (tmp_path / "plain.npz").read_bytes()

        assert rows_of(maker(f"{server.url}/val.npz")) == IDS.tolist()


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"ids": IDS}, r"no array for the input 'kind' \(it has ids\)"),
        ({"ids": IDS, "kind": IDS[:7]}, r"number of rows \(ids has 11, kind has 7\)"),
        ({"ids": IDS[:0], "kind": IDS[:0]}, "val.npz has no rows"),
        ({"ids": IDS.astype(object), "kind": IDS}, "ids holds pickled objects"),
        ({"ids": IDS[0], "kind": IDS[0]}, r"is \[N, T\], but \[4\] in the dataset"),
        ({"ids": IDS / 3, "kind": IDS}, "'ids' is int64, which cannot hold its values"),
    ],
)
def test_bad_arrays_are_named(maker, tmp_path, arrays, cause):
    np.savez(tmp_path / "val.npz", **arrays)

    with pytest.raises(UsageError, match=cause):
        maker("val.npz", keys="")


def test_bad_files_are_named(maker, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "rows.csv").write_text("ids\n1\n")
    (tmp_path / "cut.npz").write_bytes(b"PK\3\4")
    as_parquet(tmp_path / "holes.parquet", [None, *IDS[1:].tolist()])
    causes = {
        "empty": "has no rows",
        "rows.csv": "neither .npz nor Parquet",
        "cut.npz": "cannot read the dataset cut.npz",
        "holes.parquet": "ids has empty cells",
        "gone.npz": "No such file",
    }
    for name, cause in causes.items():
        with pytest.raises(UsageError, match=cause):
            maker(name)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("metrics: {a: {kind: accuracy}}", "add the `dataset`"),
        ("metrics: {a: {min: 1}}", "either `kind`"),
        ("dataset: d.npz, metrics: {a: {kind: accuracy, min: 75}}", "0.75 or 75%"),
        ("dataset: d.npz, metrics: {a: {kind: accuracy, max_drop: 1}}", "with its sign"),
        ("dataset: d.npz, metrics: {a: {kind: accuracy, k: 5}}", "`k` would do nothing"),
        ("dataset: d.npz, metrics: {a: {kind: recall, label: x}}", "did you mean 'labels'"),
        ("metrics: {a: {command: [run, '{modle}']}}", "did you mean '{model}'"),
        ("dataset: {command: [run]}", 'add "{dataset}"'),
        ("dataset: 'recipe:lstm'", "a recipe builds a model"),
        ("tolerance: {kl: 0.1}", "give an output `compare: logits`"),
    ],
)
def test_a_key_that_would_not_work_is_refused(keys, cause):
    with pytest.raises(UsageError) as refusal:
        parse_zoo(f"models: [{{name: m, source: m.onnx, {keys}}}]".encode(), "zoo")

    assert cause in refusal.value.message
