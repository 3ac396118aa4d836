"""Turns the options that `verify`, `bench` and `compile` share into a model ready to run."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from perfgate.cli.options import DEFAULT_ZOO
from perfgate.cli.progress import open_progress
from perfgate.errors import UsageError
from perfgate.jobs.single import WorkingTree, open_working
from perfgate.system.workspace import ReferenceSettings
from perfgate.zoo import Case, Precision, find_case, load_zoo, parse_input_dim
from perfgate.zoo.spelling import as_precision

# A search of every kernel can outlast any limit that is meant for one observation.
_EXHAUSTIVE_TIMEOUT_S = 24 * 3600.0


def choose_case(
    model: str,
    zoo: Path,
    *,
    precision: str | None,
    batch: int | None,
    input_dims: Sequence[str] | None,
    exhaustive_tune: bool,
    fast_math: bool = True,
    wants_engine: bool = False,
) -> Case:
    if zoo != DEFAULT_ZOO:
        load_zoo(zoo)  # only the default zoo may be absent
    case = find_case(
        model,
        zoo,
        batch=batch,
        precision=None if precision is None else _parse_precision(precision),
        shapes=dict(map(parse_input_dim, input_dims or ())),
        wants_engine=wants_engine or exhaustive_tune or not fast_math or precision is not None,
    )
    if not fast_math and case.entry.backend.has_plan:
        case = case.with_keys(options=case.entry.options | {"fast_math": False})
    return _tuned_exhaustively(case) if exhaustive_tune else case


@contextmanager
def open_model(
    cases: Sequence[Case],
    zoo: Path,
    target: str,
    *,
    needs_device: bool = True,
    reference: ReferenceSettings | None = None,
) -> Iterator[WorkingTree]:
    with (
        open_progress() as progress,
        open_working(
            cases, zoo, target, os.environ, progress, needs_device=needs_device, reference=reference
        ) as tree,
    ):
        yield tree


def _parse_precision(text: str) -> Precision:
    try:
        return Precision(str(as_precision(text)))
    except ValueError:
        raise UsageError(f"cannot use --precision {text}; give {', '.join(Precision)}") from None


def _tuned_exhaustively(case: Case) -> Case:
    entry = case.entry
    if not entry.backend.has_plan:
        raise UsageError(f"only the engine tunes, and {case.id} has another backend; drop the flag")
    options = entry.options | {"tuning": "exhaustive"}
    return case.with_keys(options=options, timeout=_EXHAUSTIVE_TIMEOUT_S)
