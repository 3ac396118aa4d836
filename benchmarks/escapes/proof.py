"""Prove a change without perfgate: use a fresh build of each side, and compare what they do."""

import json
import os
import pickle
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from benchmarks.escapes.change import Array, Feeds, Repository
from benchmarks.escapes.planting import BASE, Planted, clone, digest
from benchmarks.escapes.symptoms import Difference

PROBE = Path(__file__).with_name("probe.py")
ATTEMPTS = 3
"""Timings are noisy, so a proof that fails is tried again, with both sides back to back."""
MASKED = 1e8
FEW_COLUMNS = 16
"""Up to this many, each column has a meaning and a scale of its own, as a box's score has."""


class UnprovedError(Exception):
    pass


@dataclass(frozen=True)
class Observation:
    outputs: list[Feeds]
    seconds: float
    load_seconds: float
    peak_kib: int
    size_bytes: int


@dataclass(frozen=True)
class Crash:
    log: str


class Prover:
    """Proofs are kept in `cache`, under the content of both sides and of the inputs."""

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._bases: dict[str, Observation] = {}
        cache.mkdir(parents=True, exist_ok=True)

    def prove(self, planted: Planted) -> Difference:
        change = planted.change
        feeds = pickle.dumps(change.repository.feeds())
        method = PROBE.read_bytes() + Path(__file__).read_bytes()
        kept = self._cache / f"{digest(planted.trees.encode(), feeds, method)}.json"
        if kept.exists() and change.symptom.shows(
            found := Difference(**json.loads(kept.read_text()))
        ):
            return found
        for attempt in range(ATTEMPTS):
            base = self._base(planted, feeds, anew=attempt > 0)
            found = compare(base, observe(change.repository, planted.origin, change.id, feeds))
            if change.symptom.shows(found):
                kept.with_suffix(".partial").write_text(json.dumps(asdict(found)))
                kept.with_suffix(".partial").replace(kept)
                return found
        raise UnprovedError(f"it should show {change.symptom.name}, but shows {found}")

    def _base(self, planted: Planted, feeds: bytes, *, anew: bool) -> Observation:
        repository = planted.change.repository
        if anew or repository.id not in self._bases:
            base = observe(repository, planted.origin, BASE, feeds)
            if isinstance(base, Crash):
                raise UnprovedError(f"the base does not run: {base.log}")
            if not (_is_finite(base) and _follows_inputs(base)):
                raise UnprovedError("the base's outputs are not finite, or ignore the inputs")
            self._bases[repository.id] = base
        return self._bases[repository.id]


def observe(repository: Repository, origin: Path, branch: str, feeds: bytes) -> Observation | Crash:
    with clone(origin, branch) as root:
        given, found = root.parent / "feeds", root.parent / "observation"
        given.write_bytes(feeds)
        size_bytes = sum(path.stat().st_size for path in root.glob("model.*"))
        python = root / repository.python if repository.python else sys.executable
        probe = [python, PROBE, given, found, str(repository.timed_calls)]
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        for command in [*repository.build, probe]:
            done = subprocess.run(command, cwd=root, env=environment, capture_output=True)
            if done.returncode:
                return Crash(f"{done.stderr.decode()}exit code {done.returncode}")
        return Observation(**pickle.loads(found.read_bytes()), size_bytes=size_bytes)


def compare(base: Observation, head: Observation | Crash) -> Difference:
    if isinstance(head, Crash):
        return Difference(crash=head.log)
    shared = base.outputs[0].keys() & head.outputs[0].keys()
    errors = [_error(_series(base, name), _series(head, name)) for name in shared]
    return Difference(
        error=max(errors, default=0.0),
        is_finite=_is_finite(head),
        follows_inputs=_follows_inputs(head),
        lost_outputs=len(shared) < len(base.outputs[0]),
        time=head.seconds / base.seconds,
        load_time=head.load_seconds / max(base.load_seconds, 1e-3),
        memory=head.peak_kib / base.peak_kib,
        size=head.size_bytes / max(base.size_bytes, 1),
    )


def _series(observation: Observation, name: str) -> list[Array]:
    return [np.asarray(outputs[name], np.float64) for outputs in observation.outputs]


def _error(base: list[Array], head: list[Array]) -> float:
    if [x.shape for x in base] != [x.shape for x in head]:
        return np.inf
    expected, found = np.concatenate(base), np.concatenate(head)
    with np.errstate(all="ignore"):
        error = np.where((expected < -MASKED) & (found < -MASKED), 0, found - expected)
    spread = expected - expected.mean(0)
    axes = (*range(expected.ndim - 1),) if expected.ndim > 1 else None
    axes = axes if expected.shape[-1] <= FEW_COLUMNS else None
    worst = np.max(np.sqrt(np.sum(error**2, axes) / (np.sum(spread**2, axes) + 1e-30)))
    return float(worst) if np.isfinite(worst) else np.inf


def _is_finite(observation: Observation) -> bool:
    return all(np.isfinite(x).all() for outputs in observation.outputs for x in outputs.values())


def _follows_inputs(observation: Observation) -> bool:
    """Whether every output differs between some two calls."""
    series = (_series(observation, name) for name in observation.outputs[0])
    return all(any(not np.array_equal(first, x) for x in others) for first, *others in series)
