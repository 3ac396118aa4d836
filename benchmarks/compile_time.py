"""How long a new process takes from an ONNX file to a first result on a GPU, cold and warm."""

import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

import perfgate_engine
from benchmarks.models import cases_of, prepare
from benchmarks.timing import meets

COLD_SECONDS, WARM_SECONDS = 15, 1.5


def compile_seconds(case_id: str, cache: Path) -> float:
    """Starting Python and the GPU's libraries is not counted."""
    (case,) = cases_of("bench", [case_id])
    path, feeds = prepare(case)
    perfgate_engine.check_device("cuda")
    start = time.perf_counter()
    perfgate_engine.compile(path, target="cuda", precision=case.precision, cache_dir=cache).run(
        feeds
    )
    return time.perf_counter() - start


def report(patterns: list[str]) -> bool:
    met = []
    for case in cases_of("bench", patterns or ["resnet50", "bert-base"]):
        with tempfile.TemporaryDirectory() as cache:
            os.environ["CUDA_CACHE_PATH"] = cache  # The driver and NVRTC keep a cache of their own.
            for state, most in (("empty", COLD_SECONDS), ("warm", WARM_SECONDS)):
                with multiprocessing.get_context("spawn").Pool(1) as process:
                    seconds = process.apply(compile_seconds, (case.id, Path(cache)))
                met.append(meets(f"{case.id}, {state} caches, seconds", seconds, most=most))
    return all(met)


if __name__ == "__main__":
    sys.exit(not report(sys.argv[1:]))
