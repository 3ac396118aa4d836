"""Looks for inputs that take each branch of a model, and names the branches that none takes."""

import itertools
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper

from perfgate.sides.preparing import Preparer
from perfgate.sides.subjects import Inputs, Subject
from perfgate.system.arrays import Arrays
from perfgate.system.channel import Channel
from perfgate.system.workspace import Workspace
from perfgate.zoo import InputSpec
from perfgate.zoo.conditions import Conditions, without_functions
from perfgate.zoo.model_file import walk_nodes

_MOST_PROBES = 32
_MOST_TESTED_VALUES = 8
# Special values, such as a padding token, take every so-manieth place among the seeded ones.
_SPRINKLE_STRIDE = 5
# Floats keep a little of their seeded values, so that the branch has something to compute.
_JITTER = 0.01


@dataclass(frozen=True)
class Coverage:
    """`probes` each take a branch that the case's own inputs miss."""

    probes: tuple[Inputs, ...] = ()
    unreached: tuple[str, ...] = ()


def tested_values(
    seeded: Arrays, conditions: Conditions, specs: Mapping[str, InputSpec]
) -> dict[str, Arrays]:
    """By label, inputs that hold the whole numbers which the model tests them for."""
    sets = {}
    for name, array in seeded.items():
        spec = specs.get(name, InputSpec())
        if array.dtype.kind not in "iu" or spec.fill or spec.file or spec.range or spec.padding:
            continue
        turning = conditions.turning.get(name, []) if array.size == 1 else []
        tested = _fitting(conditions.equals.get(name, []) + turning, array.dtype)
        if not (array.size and (values := [each for each in tested if each not in array])):
            continue
        values = values[:_MOST_TESTED_VALUES]
        for group in [[value] for value in values] if array.size == 1 else [values]:
            changed = array.copy()
            places = np.arange(array.size - 1, -1, -_SPRINKLE_STRIDE)
            changed.flat[places] = np.resize(group, len(places))
            sets[f"{name} = {', '.join(map(str, group))}"] = seeded | {name: changed}
    return sets


def cover_branches(
    subject: Subject,
    own: Sequence[Inputs],
    fixed: Collection[str],
    preparer: Preparer,
    workspace: Workspace,
) -> Coverage:
    """Raises SideError if the reference cannot load the model.

    A branch that only `fixed` inputs decide is the zoo's choice, and is not looked for.
    """
    conditions = preparer.maker(subject).conditions
    deciders = {out: names - set(fixed) for out, names in conditions.branches.items()}
    if not any(deciders.values()):
        return Coverage()
    free = sorted(set().union(*deciders.values()))
    tried = itertools.islice(_probes(own[0].read(), free, conditions), _MOST_PROBES)
    probes = [preparer.write(label, feeds) for label, feeds in tried]
    marked = workspace.scratch / f"branches-{uuid.uuid4().hex}.onnx"
    model = onnx.load_model(subject.model.path, format="protobuf", load_external_data=False)
    model = without_functions(model)
    branches = _mark(model, [output for output, names in deciders.items() if names])
    marked.write_bytes(model.SerializeToString())
    timeout_s = subject.case.entry.timeout
    with Channel(
        cwd=workspace.scratch, environ=workspace.worker_environ, timeout_s=timeout_s
    ) as ort:

        def taken(inputs: Inputs) -> set[str]:
            ort.restart_timeout()
            folder = str(subject.model.path.parent)
            ran = ort.call("nodes_run", model=str(marked), folder=folder, inputs=str(inputs.path))
            return missed.intersection(ran)

        missed, useful = set(branches), []
        for inputs in (*own, *probes):
            if missed and (new := taken(inputs)):
                missed -= new
                useful += [] if inputs in own else [inputs]
    return Coverage(tuple(useful), tuple(text for mark, text in branches.items() if mark in missed))


def _mark(model: onnx.ModelProto, outputs: Collection[str]) -> dict[str, str]:
    """End each branch in a node whose name shows in a profile. Returns their descriptions."""
    branches: dict[str, str] = {}
    for node in list(walk_nodes(model.graph)):
        if node.op_type == "If" and node.output[0] in outputs:
            for branch in node.attribute:
                mark, result = f"perfgate-branch-{len(branches)}", branch.g.output[0]
                branch.g.node.append(helper.make_node("Identity", [result.name], [mark], name=mark))
                result.name = mark
                branches[mark] = (
                    f"the {branch.name} of {node.name or 'the If that gives ' + node.output[0]}"
                )
    return branches


def _probes(
    seeded: Arrays, names: Sequence[str], conditions: Conditions
) -> Iterator[tuple[str, Arrays]]:
    """One input at a time around each of its thresholds, and then several together."""
    choices = {name: _around(conditions.thresholds[name], seeded[name].dtype) for name in names}
    for count in range(1, len(names) + 1):
        for group in itertools.combinations(names, count):
            for values in itertools.product(*(choices[name] for name in group)):
                chosen = dict(zip(group, values, strict=True))
                label = ", ".join(f"{name} = {value:g}" for name, value in chosen.items())
                yield label, seeded | {name: _near(seeded[name], chosen[name]) for name in group}


def _around(thresholds: Collection[float], dtype: np.dtype[np.generic]) -> list[float]:
    exact = sorted(thresholds)
    steps = [(value, 1 if dtype.kind in "biu" else abs(value) / 2 + 1) for value in exact]
    beside = [value + sign * step for value, step in steps for sign in (1, -1)]
    return _fitting([*exact, 0, 1, *beside], dtype)


def _fitting(values: Sequence[float], dtype: np.dtype[np.generic]) -> list[float]:
    """Those that the type can hold, each once."""
    with np.errstate(over="ignore", invalid="ignore"):
        held = np.array(values, np.float64).astype(dtype).tolist()
    pairs = zip(values, held, strict=True)
    return list(
        dict.fromkeys(
            new for old, new in pairs if np.isfinite(new) and np.isclose(old, new, rtol=0.01)
        )
    )


def _near(seeded: np.ndarray, value: float) -> np.ndarray:
    is_data = seeded.dtype.kind == "f" and seeded.size > 1
    jitter = _JITTER * value * seeded if is_data else np.zeros_like(seeded)
    return np.asarray(value + jitter, seeded.dtype)
