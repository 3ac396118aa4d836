"""Takes a small model down the whole path of `verify`, to prove that a target works."""

from collections.abc import Mapping
from dataclasses import replace

import onnx

from perfgate.errors import RunError
from perfgate.jobs.single import open_working
from perfgate.jobs.verify import Criteria, feed_model, verify_model
from perfgate.records import AccuracyStatus
from perfgate.scratch import scratch_dir
from perfgate.system.progress import Progress, Stage
from perfgate.system.target import Target
from perfgate.zoo import find_case
from perfgate.zoo.recipes.graph_builder import GraphBuilder


class _Silence:
    def note(self, line: str) -> None:
        pass

    def advance(self, stage: Stage, done: float, left_s: float | None) -> None:
        pass


def verify_sample(target: Target, environ: Mapping[str, str], progress: Progress) -> str:
    """The name of the device that ran it. Raises PerfgateError unless its outputs are right.

    `progress` hears only of a wait for the device.
    """
    with scratch_dir() as folder:
        path, no_zoo = folder / "sample.onnx", folder / "models.yaml"
        onnx.save(_sample(), path)
        case = find_case(str(path), no_zoo)
        with open_working([case], no_zoo, target, environ, progress) as opened:
            tree = replace(opened, workspace=replace(opened.workspace, progress=_Silence()))
            accuracy, *_ = verify_model(tree, feed_model(tree, case), Criteria())
    if accuracy.status is not AccuracyStatus.PASS:
        fix = "try the library versions in perfgate's constraints.txt"
        raise RunError(f"a small model is wrong on {tree.device(case)}: {accuracy.reason}; {fix}")
    return tree.device(case)


def _sample() -> onnx.ModelProto:
    """A convolution, a product and a softmax: on a GPU, each goes through another library."""
    graph = GraphBuilder("sample")
    x = graph.op("Conv", graph.input("x", [1, 8, 10, 10]), graph.weight(8, 8, 3, 3, std=0.1))
    x = graph.op("MatMul", graph.reshape(x, 8, 64), graph.weight(64, 16, std=0.1))
    graph.output("y", graph.op("Softmax", x), [8, 16])
    return graph.model
