"""What a plan for a GPU shows to be slow, before anything has run."""

from perfgate.backends.plans import CompiledPlan
from perfgate.text import format_names

MANY_STEPS = 1000
LAUNCH_MS = 0.002
"""About the least that a step takes on an H100."""

FEW_ROWS = 16
LONG_ROW_BYTES = 128 << 10
"""One block takes longer than a launch to read this much."""


def find_cliffs(plan: CompiledPlan) -> list[str]:
    """A sentence for each."""
    cliffs = []
    for number, step in enumerate(plan.steps, 1):
        where = f"Step {number} ({format_names(step.nodes) or step.kind})"
        if step.on_host:
            cliffs.append(
                f"{where} runs on the host, and the GPU waits for it: "
                "do that work before or after the model if you can."
            )
        elif step.rows and step.rows < FEW_ROWS and step.bytes_moved > LONG_ROW_BYTES * step.rows:
            blocks = "one block" if step.rows == 1 else f"{step.rows} blocks"
            cliffs.append(
                f"{where} reduces on {blocks}, and most of the GPU is idle: "
                "a larger batch would use more of it."
            )
    if len(plan.steps) >= MANY_STEPS:
        cliffs.append(
            f"Launching {len(plan.steps):,} steps takes about {len(plan.steps) * LAUNCH_MS:.0f} ms "
            "however small they are: look for a loop that the export unrolled."
        )
    return cliffs
