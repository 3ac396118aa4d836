"""Cuts stretches of nodes out of an ONNX model, as models of their own."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import onnx
from onnx import external_data_helper, helper, numpy_helper

from perfgate.system.arrays import Arrays
from perfgate.zoo.model_file import READS_ONLY_SHAPES, walk_graphs

# Smaller tensors stay in each cut, since runtimes read shapes and axes only from there.
_SHARED_BYTES = 1024
# No cut can follow these, because a model's inputs and outputs must be tensors.
_GIVES_NO_TENSOR = (
    "Optional",
    "SequenceConstruct",
    "SequenceEmpty",
    "SequenceErase",
    "SequenceInsert",
    "SequenceMap",
    "SplitToSequence",
)
_IR_WITH_PLAIN_INITIALIZERS = 4


@dataclass(frozen=True)
class Cut:
    """`feeds` are the values of its inputs."""

    model: onnx.ModelProto
    feeds: Arrays


class Cutter:
    """`nodes` are those that a cut can start or end at, in the order in which they can run.

    The others compute constants or sequences, and go into each cut that reads them. The weights
    are written to `folder` once, and a cut that is saved there refers to them.
    """

    def __init__(self, path: Path, fed: Iterable[str], folder: Path) -> None:
        self._model = onnx.load_model(path, format="protobuf")
        graph = self._model.graph
        self._fed = frozenset(fed)
        self.outputs = [value.name for value in graph.output]
        for number, node in enumerate(graph.node):
            node.name = node.name or f"{node.op_type}_{number}"  # as the engine names it
        self._producers = {name: i for i, node in enumerate(graph.node) for name in node.output}
        self._producers.pop("", None)
        self._reads = [_reads(node) for node in graph.node]
        self._ranks = {index: rank for rank, index in enumerate(self._in_order())}
        self._order = [i for i in self._ranks if self._is_boundary(i)]
        self.nodes = [graph.node[index] for index in self._order]
        with (folder / "weights").open("wb") as file:
            for tensor in graph.initializer:
                if len(data := tensor.raw_data) >= _SHARED_BYTES:
                    external_data_helper.set_external_data(
                        tensor, "weights", file.tell(), len(data)
                    )
                    tensor.ClearField("raw_data")
                    file.write(data)

    def handed_on(self, count: int) -> list[str]:
        """The values of the first `count` nodes that a later node reads, or that are outputs."""
        later = self._with_carried(self._order[count:])
        wanted = {*self.outputs, *(name for index in later for name in self._reads[index])}
        return [name for node in self.nodes[:count] for name in node.output if name in wanted]

    def ancestors(self, value: str) -> list[int]:
        """The positions in `nodes` of all that the value depends on."""
        needed = self._upstream([value])
        return [position for position, index in enumerate(self._order) if index in needed]

    def inputs_of(self, positions: Iterable[int]) -> list[str]:
        """The values that these nodes read and that neither they nor the weights hold."""
        indices = self._with_carried(self._order[position] for position in positions)
        reads = dict.fromkeys(name for index in indices for name in self._reads[index])
        outside = self._producers.keys() - {n for i in indices for n in self._outputs_of(i)}
        return [name for name in reads if name in self._fed or name in outside]

    def cut(self, positions: Sequence[int], values: Arrays, outputs: Iterable[str]) -> Cut:
        """These nodes on `values`. What follows from shapes alone stays known while compiling."""
        whole = self._model
        indices = self._with_carried(self._order[position] for position in positions)
        reads = {name for index in indices for name in self._reads[index]} - self._fed
        given = {name: values[name] for name in self.inputs_of(positions)}
        feeds = {name: value for name, value in given.items() if name in self._varying}
        fixed = [numpy_helper.from_array(x, name) for name, x in given.items() if name not in feeds]
        graph = helper.make_graph(
            [whole.graph.node[index] for index in indices],
            whole.graph.name or "cut",
            declare(feeds),
            [onnx.ValueInfoProto(name=name) for name in outputs],
            [*(tensor for tensor in whole.graph.initializer if tensor.name in reads), *fixed],
            sparse_initializer=[
                t for t in whole.graph.sparse_initializer if t.values.name in reads
            ],
        )
        model = helper.make_model(
            graph,
            opset_imports=whole.opset_import,
            functions=whole.functions,
            ir_version=max(whole.ir_version, _IR_WITH_PLAIN_INITIALIZERS),
        )
        return Cut(model, feeds)

    @cached_property
    def _varying(self) -> set[str]:
        """The values that depend on the inputs' values."""
        return self._downstream(READS_ONLY_SHAPES)

    @cached_property
    def _fed_or_computed(self) -> set[str]:
        return self._downstream(())

    def _downstream(self, barriers: Sequence[str]) -> set[str]:
        found = set(self._fed)
        for index in self._ranks:
            node = self._model.graph.node[index]
            if node.op_type not in barriers and not found.isdisjoint(self._reads[index]):
                found.update(node.output)
        return found

    def _is_boundary(self, index: int) -> bool:
        node = self._model.graph.node[index]
        is_constant = self._fed_or_computed.isdisjoint(node.output)
        is_output = any(name in self.outputs for name in node.output)
        return node.op_type not in _GIVES_NO_TENSOR and (is_output or not is_constant)

    def _outputs_of(self, index: int) -> Sequence[str]:
        return list(self._model.graph.node[index].output)

    def _sources(self, index: int) -> set[int]:
        return {self._producers[name] for name in self._reads[index] if name in self._producers}

    def _upstream(self, values: Iterable[str]) -> set[int]:
        found = {self._producers[name] for name in values if name in self._producers}
        waiting = list(found)
        while waiting:
            sources = self._sources(waiting.pop()) - found
            found |= sources
            waiting += sources
        return found

    def _with_carried(self, indices: Iterable[int]) -> list[int]:
        found, boundaries = set(indices), set(self._order)
        waiting = list(found)
        while waiting:
            sources = self._sources(waiting.pop()) - found - boundaries
            found |= sources
            waiting += sources
        return sorted(found, key=self._ranks.__getitem__)

    def _in_order(self) -> list[int]:
        """The nodes that an output needs, in the file's order as far as that can run."""
        unmet = {index: self._sources(index) for index in self._upstream(self.outputs)}
        readers = defaultdict(list)
        for index, sources in unmet.items():
            for source in sources:
                readers[source].append(index)
        ready, ordered = sorted(index for index, sources in unmet.items() if not sources), []
        while ready:
            ordered.append(index := heapq.heappop(ready))
            for reader in readers[index]:
                unmet[reader].remove(index)
                if not unmet[reader]:
                    heapq.heappush(ready, reader)
        return ordered


def declare(values: Arrays) -> list[onnx.ValueInfoProto]:
    return [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in values.items()
    ]


def _reads(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and the names that its subgraphs read."""
    bodies = (walk_graphs(attribute.g) for attribute in node.attribute if attribute.HasField("g"))
    graphs = [graph for body in bodies for graph in body]
    inner = [name for graph in graphs for each in graph.node for name in each.input]
    results = [value.name for graph in graphs for value in graph.output]
    return list(filter(None, (*node.input, *inner, *results)))
