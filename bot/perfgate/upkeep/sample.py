"""Takes a small model down the whole path of `verify`, to prove that a target works."""

from collections.abc import Mapping
from dataclasses import replace

import onnx

from perfgate.errors import RunError
from perfgate.jobs.single import open_single
from perfgate.jobs.verification import feed_model, judge_outputs, open_backend
from perfgate.records import AccuracyStatus
from perfgate.scratch import scratch_dir
from perfgate.system.target import Target
from perfgate.system.workspace import Progress
from perfgate.zoo import find_case
from perfgate.zoo.recipes.graph_builder import GraphBuilder


class _Silence:
    def note(self, line: str) -> None:
        pass

    def advance(self, line: str, done: float, left_s: float | None) -> None:
        pass


def verify_sample(target: Target, environ: Mapping[str, str], progress: Progress) -> str:
    """The name of the device that ran it. Raises PerfgateError unless its outputs are right.

    `progress` hears only of a wait for the device.
    """
    with scratch_dir() as folder:
        path, no_zoo = folder / "sample.onnx", folder / "models.yaml"
        onnx.save(_sample(), path)
        with open_single(find_case(str(path), no_zoo), no_zoo, target, environ, progress) as opened:
            single = replace(opened, workspace=replace(opened.workspace, progress=_Silence()))
            subject = feed_model(single, None)
            with open_backend(single, subject) as run:
                accuracy = judge_outputs(single, subject, run(subject, subject.inputs), run)
    if accuracy.status is not AccuracyStatus.PASS:
        fix = "try the library versions in perfgate's constraints.txt"
        raise RunError(f"a small model is wrong on {single.device}: {accuracy.reason}; {fix}")
    return single.device


def _sample() -> onnx.ModelProto:
    """A convolution, a product and a softmax: on a GPU, each goes through another library."""
    graph = GraphBuilder("sample")
    x = graph.op("Conv", graph.input("x", [1, 8, 10, 10]), graph.weight(8, 8, 3, 3, std=0.1))
    x = graph.op("MatMul", graph.reshape(x, 8, 64), graph.weight(64, 16, std=0.1))
    graph.output("y", graph.op("Softmax", x), [8, 16])
    return graph.model
