"""One kernel for several small regions that do not depend on each other."""

from dataclasses import replace

from perfgate_engine.codegen.emitter import Emitter
from perfgate_engine.codegen.region import region_function
from perfgate_engine.codegen.schedule import schedules
from perfgate_engine.codegen.source import Kernel
from perfgate_engine.plan.steps import Step

THREADS = 256


def parts_kernel(step: Step, approximate: bool) -> Kernel:
    code, functions, blocks = Emitter(step, lanes=1), [], 0
    names = dict(zip(step.places, [*step.body.inputs, *step.body.outputs], strict=True))
    code.line("wait_for_previous_kernel();")
    for number, part in enumerate(step.parts):
        schedule = replace(schedules(part, exhaustive=False)[0], block=THREADS)
        function, count = region_function(part, schedule, f"part{number}")
        arguments = [*(names[view] for view in part.places), *["alarm"] * part.reads_indices]
        call = f"part{number}(blockIdx.x - {blocks}, {', '.join(arguments)})"
        functions.append(function)
        blocks += count
        code.line(f"if (blockIdx.x < {blocks}) return {call};")
    head = f'extern "C" __global__ void __launch_bounds__({THREADS}) kernel({code.parameters})'
    body = "\n".join([*functions, code.function(head)])
    return Kernel(body, blocks, THREADS, approximate=approximate)
