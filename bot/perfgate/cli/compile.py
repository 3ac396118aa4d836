"""`perfgate compile`: the plan that the engine makes for one model."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from perfgate.cli import options
from perfgate.cli.cache import using_caches
from perfgate.cli.terminal import show
from perfgate.text import format_names, format_table
from perfgate.units import format_size

if TYPE_CHECKING:
    from perfgate.backends.plans import CompiledPlan


@using_caches()
def compile_(
    model: options.ModelArgument,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Plan without loading. Needs no GPU, even for cuda.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the plan as JSON.")] = False,
    precision: options.PrecisionOption = None,
    batch: options.BatchOption = None,
    input_dims: options.InputDimOption = None,
    exhaustive_tune: options.ExhaustiveTuneOption = False,
    target: options.TargetOption = options.TargetChoice.AUTO,
    zoo: options.ZooOption = options.DEFAULT_ZOO,
) -> None:
    """Compile one model with the engine, and print its plan."""
    from perfgate.backends.cliffs import find_cliffs
    from perfgate.cli.one_model import choose_case, open_model
    from perfgate.jobs.compile import compile_model
    from perfgate.system.target import Target

    case = choose_case(
        model,
        zoo,
        precision=precision,
        batch=batch,
        input_dims=input_dims,
        exhaustive_tune=exhaustive_tune,
        wants_engine=True,
    )
    with open_model([case], zoo, target, needs_device=not dry_run) as tree:
        plan = compile_model(tree, case, dry_run=dry_run)
    title = f"{case.id} for {tree.workspace.target}"
    cliffs = find_cliffs(plan) if tree.workspace.target is Target.CUDA else []
    show(_format_json(plan, cliffs) if as_json else _format_plan(plan, title, cliffs))


def _format_json(plan: "CompiledPlan", cliffs: list[str]) -> str:
    document = {
        "steps": len(plan.steps),
        "host_steps": plan.host_steps,
        "arena_bytes": plan.arena_bytes,
        "peak_live_bytes": plan.peak_live_bytes,
        "weight_bytes": plan.weight_bytes,
        "kept_wide": [asdict(values) for values in plan.kept_wide],
        "cliffs": cliffs,
        "plan": [asdict(step) for step in plan.steps],
    }
    # Escaped as JSON, a node's name reads back unchanged and still is no command to a CI runner.
    return json.dumps(document).replace("#", "\\u0023")


def _format_plan(plan: "CompiledPlan", title: str, cliffs: list[str]) -> str:
    rows = [
        (str(number), step.label, format_names(step.nodes))
        for number, step in enumerate(plan.steps, 1)
    ]
    return "\n".join(
        (
            format_table([("#", "Step", "ONNX nodes"), *rows], "><<"),
            "",
            f"{title}: {len(plan.steps)} steps, {plan.host_steps} on the host",
            f"Arena: {format_size(plan.arena_bytes)} "
            f"(at most {format_size(plan.peak_live_bytes)} live at once)",
            f"Weights: {format_size(plan.weight_bytes)}",
            *(
                f"Stays float32 because {values.reason}: {format_names(values.nodes)}"
                for values in plan.kept_wide
            ),
            *cliffs,
        )
    )
