"""The plan that the engine makes for one model."""

from contextlib import closing

from perfgate.backends.engine import EngineBackend
from perfgate.backends.launch import Launch
from perfgate.backends.plans import CompiledPlan
from perfgate.errors import UsageError
from perfgate.jobs.single import WorkingTree
from perfgate.zoo import Case, input_shapes


def compile_model(tree: WorkingTree, case: Case, *, dry_run: bool) -> CompiledPlan:
    if not case.entry.backend.has_plan:
        cause = f"`compile` needs the engine backend, and the zoo gives {case.id} another"
        raise UsageError(f"{cause}; name the model by its path instead")
    subject = tree.preparer.find(tree.side, case) if dry_run else tree.prepare(case)
    launch = Launch(subject, tree.workspace, on_tuning=tree.workspace.progress.note)
    with closing(EngineBackend(launch)) as engine:
        if dry_run:
            folder = subject.side.checkout.folder
            return engine.dry_run(input_shapes(subject.case, subject.model.path, folder))
        engine.start_loading()
        plan = engine.finish_loading().plan
    assert plan is not None, "the engine describes every instance"
    return plan
