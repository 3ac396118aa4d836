"""What it costs to refuse an input that is past a limit of docs/limits.md, start-up included.

Run from the repository's root: python -m benchmarks.refusals
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import onnx

from tests.bot.zoo.test_loading import OVER_A_LIMIT

MAX_CPU_S, MAX_PEAK_MB = 2.0, 500
CHECK = ("check", "--target", "cpu")
RANGE = """
<ir_version: 9, opset_import: ["": 17]>
g () => (int64[?] y) <int64 a = {0}, int64 b = {1000000000}, int64 c = {1}> { y = Range (a, b, c) }
"""
COPY = '<ir_version: 9, opset_import: ["": 17]> g (float[n, 16] x) => (float y) { y = Relu (x) }'


def oversize_inputs(folder: Path) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Writes one input after another, and gives its name and the command that reads it."""
    zoo, model = folder / "models.yaml", folder / "m.onnx"
    for name, (text, _) in OVER_A_LIMIT.items():
        zoo.write_text(text)
        yield f"zoo: {name}", CHECK
    onnx.save(onnx.parser.parse_model(COPY), model)
    zoo.write_text(json.dumps({"models": [{"name": "m", "source": "m.onnx", "batch": 10**9}]}))
    yield "inputs", ("verify", "m", "--target", "cpu")
    onnx.save(onnx.parser.parse_model(RANGE), model)
    yield "computed constant", ("compile", "m.onnx", "--target", "cpu", "--dry-run")
    for name, size_bytes in (("report.json", 1 << 30), ("results.csv", 5 << 20)):
        with (folder / name).open("wb") as file:
            file.truncate(size_bytes)
        yield name, ("compare", name, name)
    yield "artifact", ("publish", "report.json", "--dry-run")


class Cost(NamedTuple):
    """`cpu_s` covers the workers that were waited for, and moves less with the host's load."""

    cpu_s: float
    wall_s: float
    peak_mb: float
    message: str


def refuse(folder: Path, arguments: tuple[str, ...]) -> Cost:
    environ = {name: value for name, value in os.environ.items() if "GITHUB" not in name}
    command = [sys.executable, "-m", "perfgate", *arguments]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, env=environ, text=True, **pipes) as process:
        message = process.stderr.read().strip().rpartition("\n")[2]
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == 2, message
    wall_s = time.perf_counter() - started
    return Cost(usage.ru_utime + usage.ru_stime, wall_s, usage.ru_maxrss / 1e3, message)


def main() -> int:
    misses = 0
    with tempfile.TemporaryDirectory() as folder:
        for name, arguments in oversize_inputs(Path(folder)):
            cost = min(refuse(Path(folder), arguments) for _ in range(3))
            misses += cost.cpu_s > MAX_CPU_S or cost.peak_mb > MAX_PEAK_MB
            times = f"{cost.cpu_s:4.1f} s of CPU, {cost.wall_s:4.1f} s in all"
            print(f"{name:24} {times}, {cost.peak_mb:4.0f} MB  {cost.message}")
    print(f"{misses} took more than {MAX_CPU_S:g} s of CPU or {MAX_PEAK_MB} MB")
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main())
