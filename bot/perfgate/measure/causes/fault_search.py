"""Finds the first node that is wrong though its inputs are right (docs/causes.md).

The model is cut short until it just goes wrong. Then the start is cut off, and replaced by the
reference's values, for as long as the end stays wrong. What is left holds the fault.
"""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import onnx

from perfgate.judge.limits import describe_error
from perfgate.measure.causes.cut_runner import CutRunner, Wrong
from perfgate.measure.causes.onnx_cuts import Cutter
from perfgate.measure.causes.reproducer import write_reproducer
from perfgate.records import Fault, FaultSearch, Rules
from perfgate.sides.subjects import Subject
from perfgate.system.arrays import Arrays, read_arrays
from perfgate.system.environment import usable_memory_bytes
from perfgate.system.workspace import Workspace
from perfgate.zoo.model_file import external_files, read_model

# perfgate, head, the base and the reference each hold the weights, some of them twice.
_COPIES_OF_WEIGHTS = 6
_MAX_NODES = 8


def find_fault(
    head: Subject,
    control: Subject | None,
    rules: Rules,
    workspace: Workspace,
    *,
    out: Path,
    limit_s: float,
) -> FaultSearch:
    """Search on head's inputs. See `CutRunner` for `control` and for what is raised."""
    if _COPIES_OF_WEIGHTS * _model_bytes(head.model.path) > usable_memory_bytes():
        return FaultSearch(obstacle="the model is too large to be cut up in this runner's memory")
    feeds = read_arrays(head.inputs.path)
    with tempfile.TemporaryDirectory(dir=workspace.scratch) as name:
        folder = Path(name)
        with CutRunner(head, control, rules, workspace, folder=folder, limit_s=limit_s) as runner:
            cutter = Cutter(head.model.path, feeds, folder)
            found = _search(cutter, runner, feeds)
        if found is None:
            return FaultSearch(obstacle="the error did not come back when the model was run again")
        nodes, wrong = found
        reproducer = write_reproducer(wrong, head, rules, weights=folder, out=out)
    return FaultSearch(fault=_fault(nodes, wrong, rules, reproducer))


def _search(
    cutter: Cutter, runner: CutRunner, feeds: Arrays
) -> tuple[list[onnx.NodeProto], Wrong] | None:
    def try_start(count: int) -> Wrong | None:
        cut = cutter.cut(range(count), feeds, cutter.handed_on(count))
        return runner.find_wrong(cut, cutter.outputs)

    if (start := _fewest(len(cutter.nodes), try_start)) is None:
        return None
    count, first_wrong = start
    value = first_wrong.error.name
    chain = cutter.ancestors(value)

    def try_end(length: int) -> Wrong | None:
        before, end = chain[:-length], chain[-length:]
        values = dict(feeds)
        if wanted := [name for name in cutter.inputs_of(end) if name not in feeds]:
            values |= runner.reference(cutter.cut(before, feeds, wanted))
        return runner.find_wrong(cutter.cut(end, values, [value]), cutter.outputs)

    if end := _fewest(len(chain), try_end):
        length, wrong = end
        return [cutter.nodes[position] for position in chain[-length:]], wrong
    # The value is right by itself, so a node beside it does the harm, as by writing over it.
    return cutter.nodes[:count], first_wrong


def _fewest(most: int, attempt: Callable[[int], Wrong | None]) -> tuple[int, Wrong] | None:
    """The least count that goes wrong. Doubling comes first, because small cuts are cheap."""
    right, count = 0, min(1, most)
    while count and not (wrong := attempt(count)):
        right, count = count, min(2 * count, most) if count < most else 0
    if not count or not wrong:
        return None
    while count - right > 1:
        middle = (right + count) // 2
        if found := attempt(middle):
            count, wrong = middle, found
        else:
            right = middle
    return count, wrong


def _fault(
    nodes: Sequence[onnx.NodeProto], wrong: Wrong, rules: Rules, reproducer: Path | None
) -> Fault:
    last, names = nodes[-1], [node.name for node in nodes]
    steps = wrong.plan.steps if wrong.plan else ()
    joining = (s for s in steps if last.name in s.nodes and len({*s.nodes} & {*names}) > 1)
    # A copy that only prepares an operand carries its reader's nodes too.
    fused = max(joining, key=lambda step: step.flops, default=None)
    return Fault(
        node=last.name,
        operator=last.op_type,
        error=describe_error(wrong.error, rules),
        node_count=len(names),
        nodes=tuple(name for name in names if not fused or name in fused.nodes)[-_MAX_NODES:],
        fused_step=fused.description if fused else None,
        reproducer=reproducer.as_posix() if reproducer else None,
    )


def _model_bytes(path: Path) -> int:
    files = [path, *(path.parent / name for name in external_files(read_model(path)))]
    return sum(file.stat().st_size for file in files)
