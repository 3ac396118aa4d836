"""Each kind of slowdown: the edit that plants it, and the cause that must be named first."""

from collections.abc import Collection
from dataclasses import dataclass

from benchmarks.scratch_project import Addition, Edit
from perfgate.records import Lead, Slowdown, StepChange

CNN, ENCODER, TUNED = "cnn", "encoder", "tuned"
# Tuning them all would take longer than the rest of the benchmark.
_UNTUNED = {"batch": 8, "options": {"tuning": "off"}}
MODELS: dict[str, tuple[str, dict[str, object]]] = {
    CNN: ("squeezenet", _UNTUNED),
    ENCODER: ("small-encoder", _UNTUNED),
    TUNED: ("small-encoder", {"batch": 1}),
}
"""Each one's name in the project's zoo, and its own keys."""


@dataclass(frozen=True)
class Kind:
    """With `steps`, the first suspect must be that `change`, of a step of one of those kinds.

    The cost of a kind that `is_per_launch` lies both in the steps and between them, so it is
    right to say that it does.
    """

    model: str
    edit: Edit | Addition
    change: StepChange | Lead
    steps: Collection[str] = ()
    is_per_launch: bool = False

    def is_named(self, cause: Slowdown) -> bool:
        if cause.lead is not Lead.STEPS:
            return cause.lead is self.change or (self.is_per_launch and cause.lead is Lead.DIFFUSE)
        return cause.suspects[0].change is self.change and cause.suspects[0].kind in self.steps

    def is_misnamed(self, cause: Slowdown) -> bool:
        """To leave open whether a loss is spread or between the steps is vague, but not wrong."""
        is_vague = cause.lead is Lead.DIFFUSE and not self.steps
        return cause.lead is not None and not is_vague and not self.is_named(cause)


def _replacing(file: str, function: str, result: str) -> Addition:
    return Addition(file, f"def {function}(first, *others):\n    return {result}")


def _after_step(condition: str, more: str = "work()") -> Addition:
    """Each step that meets the condition does `more`: by default, its work again."""
    code = f"""
def _work(self, step, *others, bind=CudaExecutable._work):
    work = bind(self, step, *others)
    return (lambda: (work(), {more})) if {condition} else work
CudaExecutable._work = _work"""
    return Addition("cuda/executable.py", code)


def _launching(body: str) -> Addition:
    code = f"""
def _launch(self, launch=CudaExecutable.launch):
    {body}
CudaExecutable.launch = _launch"""
    return Addition("cuda/executable.py", code)


_PLAIN_GEMM = """
def _first(self, step, families, first=Tuner._first):
    if step.kind == "matmul":
        own = next(family for family in families if family.name == "generated")
        return own.call(len(own.labels) - 1)
    return first(self, step, families)
Tuner._first = _first"""

_WORST_CHOICE = """
min = max
Tuner._key = lambda *given, key=Tuner._key: "worst " + key(*given)"""


def _on_host(condition: str) -> Addition:
    code = f"""
def _has_device_types(node, has=_has_device_types):
    return has(node) and not ({condition})"""
    return Addition("plan/placement.py", code)


_FITS = "def fits(node: Node, view: View) -> bool:"
_WAIT = 'code.line("wait_for_previous_kernel();")'
_SPIN = 'code.line("for (auto start = clock64(); clock64() < start + 3000;);")'
KINDS = {
    "lost-epilogue": Kind(
        CNN, Addition("plan/anchors.py", "MAX_RESULT_NODES = 2"), StepChange.FUSION_LOST, ["conv"]
    ),
    "lost-attention": Kind(
        ENCODER,
        _replacing("passes/fuse_attention.py", "fuse_attention", "None"),
        StepChange.FUSION_LOST,
        ["attention"],
    ),
    "products-not-merged": Kind(
        ENCODER,
        _replacing("passes/merge_products.py", "merge_products", "first"),
        StepChange.FUSION_LOST,
        ["matmul"],
    ),
    "normalisation-split": Kind(
        ENCODER,
        Addition("plan/fusion.py", "MAX_DEPTH = 4"),
        StepChange.FUSION_LOST,
        ["reduce"],
    ),
    "concatenation-copied": Kind(
        CNN,
        Edit("plan/homes.py", _FITS, f"{_FITS}\n        return False"),
        StepChange.ADDED_STEP,
        ["copy", "pointwise"],
    ),
    "tanh-on-host": Kind(
        ENCODER, _on_host('repr(node.op) == "tanh"'), StepChange.HOST_STEP, ["matmul"]
    ),
    "stride-not-folded": Kind(
        CNN,
        _replacing("passes/fold_stride.py", "fold_stride", "None"),
        StepChange.OTHER_STEPS,
        ["conv"],
    ),
    "precision-ignored": Kind(
        CNN,
        Addition("options.py", "Precision.storage = property(lambda self: FLOAT32)"),
        StepChange.OTHER_STEPS,
        ["conv"],
    ),
    "tuner-picks-worst": Kind(
        TUNED, Addition("tuning/tuner.py", _WORST_CHOICE), StepChange.OTHER_KERNEL, ["matmul"]
    ),
    "plain-gemm-kernel": Kind(
        ENCODER, Addition("tuning/tuner.py", _PLAIN_GEMM), StepChange.OTHER_KERNEL, ["matmul"]
    ),
    "slow-convolutions": Kind(
        CNN, _after_step('step.kind == "conv"'), StepChange.SAME_STEP, ["conv"]
    ),
    "slow-attention": Kind(
        ENCODER, _after_step('step.kind == "attention"'), StepChange.SAME_STEP, ["attention"]
    ),
    "one-slow-product": Kind(
        ENCODER, _after_step('"MatMul_66" in step.origins'), StepChange.SAME_STEP, ["matmul"]
    ),
    "spinning-regions": Kind(
        ENCODER,
        Edit(
            "codegen/region.py",
            _WAIT,
            f"{_WAIT}; {_SPIN}",
        ),
        StepChange.SAME_STEP,
        ["reduce"],
    ),
    "every-step-twice": Kind(ENCODER, _after_step("True"), Lead.SPREAD),
    "memset-in-every-step": Kind(
        CNN,
        _after_step("True", "self._device.fill(self._alarm.address, 4, 0)"),
        Lead.SPREAD,
        is_per_launch=True,
    ),
    "no-early-launch": Kind(
        TUNED,
        Addition("targets.py", "Hardware.overlaps_launches = False"),
        Lead.BETWEEN,
        is_per_launch=True,
    ),
    "wait-after-each-run": Kind(CNN, _launching("launch(self), self.synchronize()"), Lead.BETWEEN),
    "no-graph": Kind(ENCODER, _launching("for work in self._works: work()"), Lead.BETWEEN),
    "outputs-read-each-run": Kind(ENCODER, _launching("launch(self), self.read()"), Lead.BETWEEN),
}
