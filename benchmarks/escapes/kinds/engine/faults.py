"""Faults in how the engine compiles and computes. The model is the same, so all must be red."""

from benchmarks.escapes.change import red
from benchmarks.escapes.edits import replace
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
    INEXACT,
    NOT_FINITE,
    SLOW,
    SLOW_LOAD,
    WRONG,
    crashes,
)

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
        "kernels/low-scores-halved",
        HALF_DETECTOR,
        WRONG,
        kernel("SIGMOID", "original(x) * np.where(x < -1, 0.5, 1)"),
    ),
    red(
        "kernels/exp-without-a-floor",
        ENCODER,
        NOT_FINITE,
        kernel("EXP", "np.where(x < -1000, np.nan, original(x))"),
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
        "kernels/products-checked-naively",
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

CHANGES = [*IMPORTER, *PASSES, *KERNELS]
