"""Faults in the engine. The model is the same on both sides, so every one must be red."""

from benchmarks.escapes.change import red
from benchmarks.escapes.edits import Edit, replace
from benchmarks.escapes.kinds.engine.repositories import (
    CLASSIFIER,
    DETECTOR,
    ENCODER,
    HALF_DETECTOR,
    HALF_ENCODER,
    SOURCE,
    VOICE,
    kernel,
    misread,
    override,
)
from benchmarks.escapes.symptoms import (
    CONSTANT,
    INEXACT,
    LOST_OUTPUT,
    MEMORY,
    NOT_FINITE,
    SLOW,
    SLOW_LOAD,
    WRONG,
    crashes,
)


def _counting(method: str, parameters: str, body: str) -> Edit:
    """Overrides a method of `Instance`. `self.calls` counts its calls, from 1."""
    count = 'self.calls = getattr(self, "calls", 0) + 1\n'
    return override("instance.py", f"Instance.{method}", parameters, count + body)


def _outputs(expression: str) -> Edit:
    body = f"return {{name: {expression} for name, x in original(self).items()}}"
    return override("instance.py", "Instance.outputs", "self", body)


IMPORTER = [
    red("importer/alpha-ignored", CLASSIFIER, WRONG, misread("HardSigmoid", "del given['alpha']")),
    red(
        "importer/padding-uneven", DETECTOR, WRONG, misread("MaxPool", "given['pads'] = 0, 0, 2, 2")
    ),
    red(
        "importer/average-counts-padding",
        DETECTOR,
        WRONG,
        misread("AveragePool", "given['count_include_pad'] = 1"),
        like="BBuf/onnx2X#2",
    ),
    red(
        "importer/resize-asymmetric",
        HALF_DETECTOR,
        WRONG,
        misread("Resize", "given['coordinate_transformation_mode'] = 'asymmetric'"),
        like="NVIDIA/TensorRT#273",
    ),
    red(
        "importer/box-format-ignored",
        DETECTOR,
        WRONG,
        misread("NonMaxSuppression", "del given['center_point_box']"),
    ),
    red(
        "importer/epsilon-ignored",
        ENCODER,
        INEXACT,
        misread("LayerNormalization", "given['epsilon'] = 1e-4"),
        like="OpenNMT/CTranslate2#951",
    ),
    red(
        "importer/lstm-activations",
        VOICE,
        INEXACT,
        misread("LSTM", "given['activations'] = 'HardSigmoid', 'Tanh', 'Tanh'"),
        like="sonos/tract#2751",
    ),
    red(
        "importer/if-takes-else",
        VOICE,
        WRONG,
        misread("If", "given['then_branch'] = given['else_branch']"),
    ),
    red(
        "importer/operator-lost",
        CLASSIFIER,
        crashes("no HardSwish"),
        misread("HardSwish", "raise ValueError('no HardSwish')"),
    ),
]

PASSES = [
    red(
        "passes/shift-not-scaled",
        CLASSIFIER,
        WRONG,
        replace(
            f"{SOURCE}/passes/fold_affine.py",
            "b.add(product, b.constant(inner[1] * factor",
            "b.add(product, b.constant(inner[1]",
        ),
        like="ROCm/AMDMIGraphX#394",
    ),
    red(
        "passes/tanh-gelu-in-fp32",
        ENCODER,
        INEXACT,
        override(
            "passes/recognise_gelu.py",
            "recognise_gelu",
            "b, node",
            "found = original(b, node)\nreturn found and b.map(pw.GELU_TANH, *found.inputs)",
        ),
        like="OpenNMT/CTranslate2#1658",
    ),
    red(
        "passes/halving-is-neutral",
        ENCODER,
        WRONG,
        replace(f"{SOURCE}/passes/simplify.py", "pw.MUL: 1,", "pw.MUL: 0.5,"),
    ),
    red(
        "passes/attention-drops-the-mask",
        HALF_ENCODER,
        WRONG,
        override(
            "ops/linalg.py", "Attention.evaluate", "self, *x", "return original(self, *x[:3])"
        ),
        like="microsoft/onnxruntime#4110",
    ),
    red(
        "passes/buffers-freed-early",
        ENCODER,
        WRONG,
        override(
            "plan/memory.py",
            "plan_arena",
            "lives",
            "cut = [Lifetime(x.buffer, x.first, min(x.last, x.first + 3)) for x in lives]\n"
            "return original(cut)",
        ),
    ),
    red(
        "passes/fp32-runs-in-16-bits",
        ENCODER,
        INEXACT,
        override(
            "program.py",
            "compile",
            "model, target='cpu', precision='fp32', **options",
            "return original(model, target, 'fp16', **options)",
        ),
    ),
    red(
        "passes/compiles-many-times",
        ENCODER,
        SLOW_LOAD,
        override(
            "program.py",
            "compile",
            "*given, **options",
            """
            import time
            end = time.process_time() + 0.6
            while time.process_time() < end:
                original(*given, **options)
            return original(*given, **options)
            """,
        ),
        like="microsoft/onnxruntime#18957",
    ),
]

KERNELS = [
    red("kernels/tanh-clipped", ENCODER, WRONG, kernel("TANH", "np.clip(x, -1, 1)")),
    red(
        "kernels/scores-halved",
        HALF_DETECTOR,
        WRONG,
        kernel("SIGMOID", "original(self, x) * np.where(x < -1, 0.5, 1)"),
    ),
    red(
        "kernels/exp-without-a-floor",
        ENCODER,
        NOT_FINITE,
        kernel("EXP", "np.where(x < -1000, np.nan, original(self, x))"),
        like="tenstorrent/tt-metal#51278",
    ),
    red(
        "kernels/product-drops-its-tail",
        ENCODER,
        WRONG,
        override(
            "ops/linalg.py",
            "MatMul.evaluate",
            "self, a, *more",
            "return original(self, a * (np.arange(a.shape[-1]) < a.shape[-1] // 8 * 8), *more)",
        ),
        like="NVIDIA/cutlass#3536",
    ),
    red(
        "kernels/filters-flipped",
        CLASSIFIER,
        WRONG,
        override(
            "ops/window.py",
            "Conv.evaluate",
            "self, x, w, *more",
            "return original(self, x, w[..., ::-1] if w.shape[-1] == 5 else w, *more)",
        ),
    ),
    red(
        "kernels/reduction-drops-its-tail",
        ENCODER,
        WRONG,
        override(
            "ops/reduce.py",
            "Reduce.evaluate",
            "self, x",
            "is_row = self.axes == (x.ndim - 1,) and self.combine is ADD\n"
            "return original(self, x[..., : x.shape[-1] // 16 * 16] if is_row else x)",
        ),
        like="OpenNMT/CTranslate2#351",
    ),
    red(
        "kernels/products-without-blas",
        ENCODER,
        SLOW,
        override(
            "ops/linalg.py",
            "MatMul.evaluate",
            "self, a, b, *more",
            "(a[..., None] * b[..., None, :, :]).sum(-2)\nreturn original(self, a, b, *more)",
        ),
    ),
]

EXECUTOR = [
    red(
        "executor/keeps-the-first-input",
        ENCODER,
        CONSTANT,
        _counting("write", "self, feeds", "if self.calls == 1:\n    original(self, feeds)"),
        like="intel/caffe#275",
    ),
    red(
        "executor/writes-only-the-first-input",
        ENCODER,
        WRONG,
        _counting(
            "write",
            "self, feeds",
            "self.first = getattr(self, 'first', feeds)\n"
            "original(self, {**self.first, 'input_ids': feeds['input_ids']})",
        ),
    ),
    red(
        "executor/runs-once",
        CLASSIFIER,
        CONSTANT,
        _counting("launch", "self", "if self.calls == 1:\n    original(self)"),
        like="intel/caffe#275",
    ),
    red(
        "executor/wrong-after-warming-up",
        ENCODER,
        WRONG,
        _counting("launch", "self", "original(self)"),
        _outputs("x[::-1] if self.calls > 8 else x"),
        like="alibaba/MNN#978",
    ),
    red(
        "executor/outputs-one-call-late",
        ENCODER,
        WRONG,
        override(
            "instance.py",
            "Instance.outputs",
            "self",
            "found = original(self)\n"
            "late, self.held = getattr(self, 'held', found), found\n"
            "return late",
        ),
        like="NVIDIA/TensorRT#2848",
    ),
    red(
        "executor/outputs-share-a-buffer",
        ENCODER,
        WRONG,
        override(
            "instance.py",
            "Instance.outputs",
            "self",
            """
            found = original(self)
            self.held = getattr(self, "held", found)
            for name, x in found.items():
                self.held[name][...] = x
            return dict(self.held)
            """,
        ),
    ),
    red(
        "executor/last-row-not-copied",
        CLASSIFIER,
        WRONG,
        _outputs("x[[*range(len(x) - 1), 0]]"),
        like="amd/IRON#198",
    ),
    red(
        "executor/run-loses-an-output",
        ENCODER,
        LOST_OUTPUT,
        override(
            "program.py",
            "Program.run",
            "self, feeds",
            "return dict([*original(self, feeds).items()][:1])",
        ),
    ),
    red(
        "executor/fails-on-the-tenth-run",
        ENCODER,
        crashes("out of events"),
        _counting("launch", "self", "assert self.calls < 10, 'out of events'\noriginal(self)"),
    ),
    red(
        "executor/stalls-now-and-then",
        ENCODER,
        SLOW,
        _counting(
            "launch", "self", "for _ in range(1 if self.calls % 10 else 25):\n    original(self)"
        ),
    ),
    red(
        "executor/outputs-copied-through-lists",
        ENCODER,
        SLOW,
        _outputs("__import__('numpy').array(eval(repr(x.tolist())), x.dtype)"),
    ),
    red(
        "executor/reserves-a-workspace",
        ENCODER,
        MEMORY,
        _counting(
            "write",
            "self, feeds",
            "if self.calls == 1:\n    self.workspace = b'1' * (300 << 20)\noriginal(self, feeds)",
        ),
    ),
]

CHANGES = [*IMPORTER, *PASSES, *KERNELS, *EXECUTOR]
