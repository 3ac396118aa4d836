"""Faults, planted one by one in the engine's source: is each one the first cause that is named?

    python -m benchmarks.planted_faults [--target cuda] [--keep DIR] [FAULT ...]
    python -m benchmarks.planted_faults --slowdowns [KIND ...]

The first runs a whole check for each of ten faults. Those in the NumPy kernels exist only on the
CPU; on a GPU the others run on the zoo's large models, which need the `zoo` extra. The second
needs an idle GPU, and runs only the search for a cause, on twenty kinds of slowdown.
"""

import argparse
import shutil
import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from benchmarks.scratch_project import Edit, check, commit, perfgate, scratch_project
from benchmarks.slowdowns.kinds import KINDS
from benchmarks.slowdowns.search import Sides, loading_all
from perfgate.records import CaseResult, Lead, StepChange
from perfgate.render import diagnoses
from perfgate.zoo import fetch_model, load_zoo
from perfgate.zoo.model_file import read_model

LEAST_SHARE_NAMED = 0.9
LEAST_DROP = 0.01


def _model(name: str, precision: str = "fp32", batch: int = 1) -> dict[str, object]:
    masked = name in ("small-encoder", "bert-base")
    inputs = {"attention_mask": {"padding": "right"}} if masked else {}
    keys = {"precision": precision, "batch": batch, "inputs": inputs}
    return {"name": name, "source": f"recipe:{name}", **keys}


@dataclass(frozen=True, kw_only=True)
class Planted:
    """The first node named must be one of `operators`.

    A slow fault must also be told as `change`, of a step whose description holds `step`. A wrong
    one has no `change`, and has a `step` only if it shows when fused and not otherwise.
    """

    edit: Edit
    cpu: dict[str, object]
    cuda: dict[str, object] | None = None
    operators: tuple[str, ...]
    change: StepChange | None = None
    step: str | None = None


FAULTS = {
    "lost-epilogue": Planted(
        # The limit is now too low: no product that has a bias takes an activation.
        edit=Edit("plan/anchors.py", "MAX_RESULT_NODES = 40", "MAX_RESULT_NODES = 2"),
        cpu=_model("squeezenet", "fp16"),
        cuda=_model("resnet50", "fp16", 64),
        operators=("Conv", "Relu"),
        change=StepChange.FUSION_LOST,
        step="conv",
    ),
    "lost-attention": Planted(
        edit=Edit("passes/fuse_attention.py", "b.uses[softmax[0]] > 2", "b.uses[softmax[0]] > 1"),
        cpu=_model("small-encoder", "fp16"),
        cuda=_model("bert-base", "fp16", 64),
        operators=("MatMul", "Softmax", "Add", "Mul", "Div"),
        change=StepChange.FUSION_LOST,
        step="attention",
    ),
    "slow-pool": Planted(
        edit=Edit(
            "ops/window.py",
            "first, *others = self.window.taps(windows)",
            "first, *others = self.window.taps(windows.copy())",
        ),
        cpu=_model("squeezenet"),
        operators=("MaxPool",),
        change=StepChange.SAME_STEP,
        step="pool",
    ),
    "slow-depthwise": Planted(
        edit=Edit("ops/window.py", "and self.groups > 1:", "and self.groups < 1:"),
        cpu=_model("shufflenet"),
        operators=("Conv",),
        change=StepChange.SAME_STEP,
        step="x1x3x3]",
    ),
    "slow-erf": Planted(
        edit=Edit("ops/pointwise.py", "return erf(x)", "return erf(x + 0j).real"),
        cpu=_model("small-encoder"),
        operators=("MatMul", "Div", "Erf", "Mul", "Add"),
        change=StepChange.SAME_STEP,
        step="gelu",
    ),
    "pool-skips-a-cell": Planted(
        edit=Edit("ops/window.py", "for tap in others:", "for tap in others[:-1]:"),
        cpu=_model("squeezenet"),
        operators=("MaxPool",),
    ),
    "average-miscounted": Planted(
        edit=Edit("frontend/converters/pools.py", "np.maximum(counts, 1)", "(counts + 1)"),
        cpu=_model("resnet50-opset9"),
        cuda=_model("resnet50-opset9"),
        operators=("AveragePool",),
    ),
    "residual-dropped": Planted(
        # A sum that may overwrite one of two whole tensors leaves the other out.
        edit=Edit(
            "ir/evaluate.py",
            "                if isinstance(node.op, Control):",
            "                is_sum = spare and str(node.op) == 'add'\n"
            "                if is_sum and inputs[0].shape == inputs[1].shape != node.shape[:2]:\n"
            "                    values[node] = values[spare]\n"
            "                elif isinstance(node.op, Control):",
        ),
        cpu=_model("resnet50-opset9"),
        operators=("Sum",),
        step="add",
    ),
    "softmax-axis": Planted(
        edit=Edit(
            "frontend/converters/reductions.py",
            "return b.softmax(x, axis)",
            "return b.softmax(x, axis - 1)",
        ),
        cpu=_model("small-encoder"),
        cuda=_model("small-encoder"),
        operators=("Softmax",),
    ),
    "attention-unscaled": Planted(
        edit=Edit("passes/fuse_attention.py", "scores.scale * q_scale * k_scale", "1.0"),
        cpu=_model("small-encoder", "fp16"),
        cuda=_model("small-encoder", "fp16"),
        operators=("MatMul",),
        step="attention",
    ),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", nargs="*", metavar="FAULT", help=", ".join(FAULTS))
    parser.add_argument("--target", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="Copy the reports to DIR/FAULT.")
    parser.add_argument("--slowdowns", nargs="*", metavar="KIND", choices=KINDS)
    options = parser.parse_args()
    if options.slowdowns is not None:
        kinds = {name: KINDS[name] for name in options.slowdowns or KINDS}
        with loading_all(kinds, "cuda") as loaded:
            return search_slowdowns(loaded)
    possible = [name for name, fault in FAULTS.items() if getattr(fault, options.target)]
    if impossible := set(options.faults) - set(possible):
        parser.error(f"{', '.join(impossible)}: choose from {', '.join(possible)}")
    named = [_run(name, options.target, options.keep) for name in options.faults or possible]
    print(f"{sum(named)} of {len(named)} faults were named first")
    return int(sum(named) < LEAST_SHARE_NAMED * len(named))


def search_slowdowns(loaded: Mapping[str, Sides]) -> int:
    """A cause that is named and is not the planted one is worse than none."""
    outcomes: Counter[str] = Counter()
    for name, sides in loaded.items():
        change, cause = sides.explain()
        kind = KINDS[name]
        outcome = (
            "WRONG" if kind.is_misnamed(cause) else "named" if kind.is_named(cause) else "MISSED"
        )
        if change > -LEAST_DROP and outcome == "named":
            outcome = "NO LOSS"
        outcomes[outcome] += 1
        print(f"{outcome:7} {name}, {change:+.1%}: {diagnoses.slowdown_line(cause)}", flush=True)
    print(f"{outcomes['named']} of {len(loaded)} named first, and {outcomes['WRONG']} wrong causes")
    return int(outcomes["named"] < LEAST_SHARE_NAMED * len(loaded) or outcomes["WRONG"] > 0)


def _run(name: str, target: str, keep: Path | None) -> bool:
    fault = FAULTS[name]
    with scratch_project([getattr(fault, target)]) as project:
        fault.edit.apply(project)
        commit(project, name)
        only_accuracy = () if fault.change else ("--budget", "0")
        report, seconds = check(project, "--target", target, *only_accuracy)
        (row,) = report.cases
        judge = _names_slow_step if fault.change else _names_wrong_node
        is_named, said = judge(fault, row, project, target)
        if keep:
            shutil.copytree(project / "reports/latest", keep / name, dirs_exist_ok=True)
    print(f"{'named ' if is_named else 'MISSED'} {name} in {row.id} ({seconds:.0f} s): {said}")
    return is_named


def _names_slow_step(
    fault: Planted, row: CaseResult, project: Path, target: str
) -> tuple[bool, str]:
    cause = row.speed.cause
    if cause is None:
        return False, f"{row.speed.status}, {row.speed.reason}"
    said = f"{row.speed.change:+.1%}; {diagnoses.slowdown_line(cause)}"
    if cause.lead is not Lead.STEPS:
        return False, said
    first = cause.suspects[0]
    is_step = first.change is fault.change and str(fault.step) in " ".join(first.before)
    return is_step and _operators(project)[first.nodes[0]] in fault.operators, said


def _names_wrong_node(
    fault: Planted, row: CaseResult, project: Path, target: str
) -> tuple[bool, str]:
    search = row.accuracy.cause
    if search is None:
        return False, f"accuracy {row.accuracy.status}"
    said, found = diagnoses.fault_line(row), search.fault
    if found is None or found.reproducer is None:
        return False, said
    again = perfgate(project, "verify", "reproducer", "--zoo", found.reproducer, "--target", target)
    is_step = fault.step in (found.fused_step or "") if fault.step else found.node_count == 1
    is_named = is_step and found.operator in fault.operators and again.returncode == 1
    return is_named, f"{said} Its reproducer exits with {again.returncode}."


def _operators(project: Path) -> dict[str, str]:
    (entry,) = load_zoo(project / "models.yaml").models
    nodes = read_model(fetch_model(entry, project)).graph.node
    return {node.name or f"{node.op_type}_{i}": node.op_type for i, node in enumerate(nodes)}


if __name__ == "__main__":
    sys.exit(main())
