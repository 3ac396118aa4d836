"""Turns the options that `verify`, `bench` and `compile` share into a model ready to run."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from perfgate.cli.options import DEFAULT_ZOO
from perfgate.cli.progress import open_progress
from perfgate.errors import UsageError
from perfgate.jobs.single import Single, open_single
from perfgate.system.workspace import ReferenceSettings
from perfgate.zoo import BuiltinBackend, Case, Precision, find_case, load_zoo, parse_input_dim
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
    if not fast_math and case.entry.backend is BuiltinBackend.ENGINE:
        case = _with_keys(case, options=case.entry.options | {"fast_math": False})
    return _tuned_exhaustively(case) if exhaustive_tune else case


@contextmanager
def open_model(
    case: Case,
    zoo: Path,
    target: str,
    *,
    needs_device: bool = True,
    reference: ReferenceSettings | None = None,
) -> Iterator[Single]:
    with (
        open_progress() as progress,
        open_single(
            case, zoo, target, os.environ, progress, needs_device=needs_device, reference=reference
        ) as single,
    ):
        yield single


def _parse_precision(text: str) -> Precision:
    try:
        return Precision(str(as_precision(text)))
    except ValueError:
        raise UsageError(f"cannot use --precision {text}; give {', '.join(Precision)}") from None


def _tuned_exhaustively(case: Case) -> Case:
    entry = case.entry
    if entry.backend is not BuiltinBackend.ENGINE:
        raise UsageError(f"only the engine tunes, and {case.id} has another backend; drop the flag")
    options = entry.options | {"tuning": "exhaustive"}
    return _with_keys(case, options=options, timeout=_EXHAUSTIVE_TIMEOUT_S)


def _with_keys(case: Case, **keys: object) -> Case:
    return replace(case, entry=case.entry.model_copy(update=keys))
