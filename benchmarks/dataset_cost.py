"""What a dataset of 50,000 rows costs `perfgate check`, beside a plain ONNX Runtime loop.

A small convolutional classifier gets new weights, and each side's file runs on every row at batch
1, on one thread. The whole command is timed, with empty caches. Memory is the peak of its largest
process, against the same check with a tenth of the rows.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx

from benchmarks.scratch_project import commit
from benchmarks.timing import meets
from perfgate.zoo.recipes.graph_builder import GraphBuilder

ROWS = 50_000
LOOP = """\
import sys
import numpy as np, onnxruntime

rows, options = dict(np.load("val.npz")), onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
for model in sys.argv[1:]:
    session = onnxruntime.InferenceSession(model, options)
    hits = sum(
        session.run(None, {"image": image[None]})[0].argmax() == label
        for image, label in zip(rows["image"], rows["label"])
    )
    print(hits / len(rows["label"]))
"""


def classifier(width: int, gain: float) -> onnx.ModelProto:
    g = GraphBuilder("classifier")
    x = g.input("image", ["batch", 1, 28, 28])
    for channels in (1, width, width):
        kernel = g.weight(width, channels, 3, 3, std=(2 / (9 * channels)) ** 0.5)
        x = g.op("Relu", g.op("Conv", x, kernel, pads=[1] * 4))
    x = g.op("Flatten", g.op("MaxPool", x, kernel_shape=[7, 7], strides=[7, 7]))
    g.output("logits", g.op("MatMul", x, g.weight(16 * width, 10, std=gain / width)), ["batch", 10])
    return g.model


def write_project(root: Path, rows: int, width: int) -> None:
    random = np.random.default_rng(0)
    images = random.standard_normal((rows, 1, 28, 28), np.float32)
    np.savez(root / "val.npz", image=images, label=random.integers(10, size=rows))
    keys = {
        "backend": "onnxruntime",
        "dataset": "val.npz",
        "metrics": {"top1": {"kind": "accuracy"}},
    }
    (root / "models.yaml").write_text(
        json.dumps({"models": [{"name": "m", "source": "m.onnx", **keys}]})
    )
    (root / ".gitignore").write_text("val.npz\nold.onnx\ncache\n")
    for name in ("m", "old"):
        onnx.save(classifier(width, 1.0), root / f"{name}.onnx")
    subprocess.run(["git", "init", "-q", "-b", "main"], cwd=root, check=True)
    commit(root, "Base")
    onnx.save(classifier(width, 1.1), root / "m.onnx")


def measure(root: Path, *arguments: str) -> tuple[float, int]:
    """Seconds, and the peak of resident memory in KiB."""
    meter = "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    meter += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    environ, started = {**os.environ, "XDG_CACHE_HOME": str(root / "cache")}, time.monotonic()
    command = [sys.executable, "-c", meter, sys.executable, *arguments]
    done = subprocess.run(command, cwd=root, env=environ, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stdout + done.stderr)
    return time.monotonic() - started, int(done.stdout.split()[-1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=32, help="The model's channels.")
    width = parser.parse_args().width
    check = ("-m", "perfgate", "check", "--target", "cpu", "--budget", "0")
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        write_project(Path(small), ROWS // 10, width)
        write_project(Path(large), ROWS, width)
        _, small_kib = measure(Path(small), *check)
        plain_s, _ = measure(Path(large), "-c", LOOP, "old.onnx", "m.onnx")
        check_s, large_kib = measure(Path(large), *check)
        (row,) = json.loads(Path(large, "reports/latest/report.json").read_bytes())["cases"]
    assert row["metrics"][0]["rows"] == ROWS and row["metrics"][0]["base"] is not None
    print(f"check {check_s:.1f} s, plain loop {plain_s:.1f} s")
    print(f"{small_kib >> 10} MiB at {ROWS // 10:,} rows, {large_kib >> 10} MiB at {ROWS:,}")
    results = [
        meets("time, against the plain loop", check_s / plain_s, most=1.3),
        meets("memory, against a tenth of the rows", large_kib / small_kib, most=1.1),
    ]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
