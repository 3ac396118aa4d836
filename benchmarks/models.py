"""The project's zoo, as the benchmarks use it."""

from pathlib import Path

import onnxruntime

from perfgate.upkeep.lock import cache_in_use
from perfgate.zoo import Case, fetch_model, load_zoo, make_inputs, select_cases
from perfgate_engine.ir.types import Array

ROOT = Path(__file__).parent.parent


def cases_of(suite: str, patterns: list[str]) -> list[Case]:
    return select_cases(load_zoo(ROOT / "models.yaml"), suite, patterns)


def entries_of(suite: str, patterns: list[str]) -> list[dict[str, object]]:
    """A zoo entry for each case."""
    return [
        case.entry.model_dump(mode="json", exclude_defaults=True)
        | {"batch": case.batch, "precision": case.precision}
        for case in cases_of(suite, patterns)
    ]


@cache_in_use()
def prepare(case: Case) -> tuple[Path, dict[str, Array]]:
    """The model's file and seeded inputs."""
    path = fetch_model(case.entry, ROOT)
    return path, make_inputs(case, path, ROOT, 0)


def session(
    model: Path | bytes, threads: int, *, optimises: bool = True
) -> onnxruntime.InferenceSession:
    """Optimising a model in 16 bits keeps a float32 copy of all its weights."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    if not optimises:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
