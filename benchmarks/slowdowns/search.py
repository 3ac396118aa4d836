"""Loads every slowdown at once, then times and profiles one at a time, as a check would."""

import json
import math
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.models import entries_of
from benchmarks.scratch_project import ENGINE, ROOT
from benchmarks.slowdowns.kinds import MODELS, Kind
from perfgate.backends.launch import Launch
from perfgate.backends.protocol import Resident
from perfgate.backends.start import start_backend
from perfgate.cli.progress import open_progress
from perfgate.judge.sequential import latency_ms, log_ratio
from perfgate.judge.slowdown import explain_slowdown
from perfgate.measure.bursts import take_turns
from perfgate.measure.causes.profiling import profile_loaded
from perfgate.records import Pair, Role, Slowdown
from perfgate.sides.preparing import Preparer
from perfgate.sides.sides import open_working_tree
from perfgate.system.workspace import Workspace, open_workspace
from perfgate.zoo import load_zoo, select_cases


@dataclass(frozen=True)
class Sides:
    base: Resident
    head: Resident

    def explain(self) -> tuple[float, Slowdown]:
        """The change in rate, from one pair, and its cause."""
        sides = [self.base, self.head]
        base, head = take_turns(sides, threshold=0.03, limit_s=0.5, watch=None, patience_s=0)
        ratio, base_ms = math.exp(log_ratio(Pair(base=base, head=head))), latency_ms([base])
        old, new = profile_loaded(sides)
        cause = explain_slowdown(
            old, new, base_ms=base_ms, head_ms=base_ms / ratio, same_model=True
        )
        return ratio - 1, cause


@contextmanager
def loading_all(kinds: Mapping[str, Kind], target: str) -> Iterator[dict[str, Sides]]:
    """Each is in a process of its own. Those of one model share their base."""
    with (
        open_progress() as progress,
        open_workspace(target, os.environ, progress) as workspace,
        ExitStack() as processes,
    ):
        preparer = Preparer(workspace)

        def start(name: str, model: str, kind: Kind | None = None) -> Resident:
            zoo = _project(workspace, name, model, kind)
            side = replace(
                open_working_tree(zoo, os.environ), role=Role.HEAD if kind else Role.BASE
            )
            (case,) = select_cases(load_zoo(zoo))
            backend = start_backend(Launch(preparer.prepare(side, case), workspace))
            resident = processes.enter_context(closing(backend)).resident
            assert resident
            return resident

        bases = {model: start(model, model) for model in {kind.model for kind in kinds.values()}}
        heads = {name: start(name, kind.model, kind) for name, kind in kinds.items()}
        # The bases go first, so that the others find most of their kernels compiled.
        for group in (bases.values(), heads.values()):
            for each in group:
                each.start_loading()
            for each in group:
                each.finish_loading()
        yield {name: Sides(bases[kind.model], heads[name]) for name, kind in kinds.items()}


def _project(workspace: Workspace, name: str, model: str, kind: Kind | None) -> Path:
    """The zoo of a folder that holds the engine, with the slowdown in it."""
    project = workspace.scratch / name
    shutil.copytree(ROOT / ENGINE, project / ENGINE)
    if kind:
        kind.edit.apply(project)
    listed, keys = MODELS[model]
    entries = [entry | keys | {"precision": "fp16"} for entry in entries_of("quick", [listed])]
    (project / "models.yaml").write_text(json.dumps({"models": entries}))
    return project / "models.yaml"
