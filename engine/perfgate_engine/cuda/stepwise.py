"""Run a recurrent layer through cuBLASLt, one time step after another."""

import inspect
import math
from collections.abc import Sequence

from perfgate_engine.codegen.recurrent_cells import recurrent_cells
from perfgate_engine.codegen.region import may_approximate
from perfgate_engine.codegen.source import code_of
from perfgate_engine.cuda import cublas
from perfgate_engine.cuda.modules import open_modules
from perfgate_engine.options import Options
from perfgate_engine.plan.library import LibraryCall
from perfgate_engine.plan.steps import Step
from perfgate_engine.tuning.candidates import Call, Family, numbered

MIN_MULTIPLY_ADDS = 1 << 25
"""Of one time step. With fewer, the one kernel needs less time for it than two launches do."""
ALGORITHMS = 3


def stepwise_families(step: Step, options: Options) -> list[Family]:
    """One, if the layer is large enough for it to be worth timing."""
    x, weights, *_ = step.inputs
    if x.shape[1] * math.prod(weights.shape) < MIN_MULTIPLY_ADDS:
        return []
    cells = recurrent_cells(step, may_approximate(step, options))
    modules, bare = open_modules(options.cache_dir), LibraryCall(step.root, step.root)
    products = cublas.Product(
        cells.operand, cells.weights, None, cells.sums, bare, step.tf32, ALGORITHMS
    )

    def build(number: int) -> Call:
        product, update = products.call(number), modules.load(cells.kernel)

        def launch(addresses: Sequence[int], workspace: int) -> None:
            x, weights, *others = addresses
            matrices = [workspace, weights, workspace + cells.sums_at]
            for turn in cells.turns:
                if turn:
                    product.launch(matrices, workspace + cells.workspace_bytes)
                update([x, *others, workspace, turn])

        return Call(launch, cells.workspace_bytes + product.workspace_bytes)

    def prepare(count: int) -> None:
        modules.prepare(cells.kernel)

    name, code = "cuBLASLt and a kernel at each time step", code_of([cells.kernel])
    code += inspect.getsource(cublas)
    return [Family(name, code, numbered(ALGORITHMS), build, ALGORITHMS, prepare)]
