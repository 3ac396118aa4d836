"""A first guess at the zoo entries of an ONNX file, from what its graph declares."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import onnx

from perfgate.zoo import Entry, FileSource, InputSpec, Precision
from perfgate.zoo.sections import Padding
from perfgate.zoo.shapes import BATCH_NAMES, UNNAMED, ModelInput, declared_inputs, dim_terms

FREE_SIZE = 128

# The names that Optimum's and ONNX Runtime's exporters give a decoder's inputs.
_TOKENS = ("input_ids", "inputs_embeds")
_USES_CACHE = "use_cache_branch"
_RECURRENT_LAYERS = range(2, 9)


@dataclass(frozen=True)
class Guess:
    """The dimensions in `tied` make the entry what it is, so that no other size will do."""

    entry: Entry
    tied: frozenset[str] = frozenset()


def guess_entries(name: str, source: str, model: onnx.ModelProto) -> list[Guess]:
    """One for most models. A decoder with a cache gets a prefill and a step."""
    inputs, channels = declared_inputs(model), _channels(model.graph)
    types = {tensor.data_type for tensor in model.graph.initializer}

    def guess(suffix: str, tied: Mapping[str, int], specs: Mapping[str, InputSpec]) -> Guess:
        dims = _named_sizes(inputs, channels) | dict(tied)
        shapes = {
            each.name: InputSpec(shape=_whole_shape(each, dims, channels))
            for each in inputs
            if each.dims is None or UNNAMED in each.dims[1:]
        }
        entry = Entry(
            name=name + suffix,
            source=FileSource(source),
            batch=(_fixed_batch(inputs),),
            precision=(Precision.FP16 if onnx.TensorProto.FLOAT16 in types else Precision.FP32,),
            dims=dict(dims),
            inputs=shapes
            | {key: _with_shape(spec, shapes.get(key)) for key, spec in specs.items()},
        )
        return Guess(entry, frozenset(tied))

    phases = [guess(*phase) for phase in _decoder_phases(inputs)]
    return phases or [guess("", {}, _masks(inputs, Padding.RIGHT))]


def _decoder_phases(
    inputs: Sequence[ModelInput],
) -> Iterator[tuple[str, dict[str, int], dict[str, InputSpec]]]:
    """A prompt with an empty cache, and one token with a full one. The mask covers both."""
    free = [dim for each in inputs for dim in (each.dims or ())[1:] if isinstance(dim, str)]
    terms = (term for dim in free for term in dim_terms(dim))
    pasts = [term for term in terms if term.startswith("past") and "encoder" not in term]
    tokens = [dim for e in inputs if e.name.endswith(_TOKENS) for dim in (e.dims or ())[1:2]]
    if not (pasts and tokens):
        return
    masks = [each.dims[1] for each in inputs if each.dims and _is_decoder_mask(each)]
    for suffix, past, new in (("-prefill", 0, FREE_SIZE), ("-step", FREE_SIZE - 1, 1)):
        if tokens[0] == 1 and new > 1:
            continue
        sizes = [*((dim, past + new) for dim in masks), *((dim, past) for dim in pasts)]
        sizes.append((tokens[0], new))
        # Padding on the right would hide a step's one new token.
        specs = _masks(inputs, Padding.LEFT if past else Padding.RIGHT)
        specs |= {e.name: InputSpec(fill=(int(past > 0),)) for e in inputs if e.name == _USES_CACHE}
        named = {dim: size for dim, size in sizes if isinstance(dim, str)}
        yield suffix, {dim: size for dim, size in named.items() if dim != UNNAMED}, specs


def _masks(inputs: Sequence[ModelInput], side: Padding) -> dict[str, InputSpec]:
    return {each.name: InputSpec(padding=side) for each in inputs if _is_attention_mask(each)}


def _is_decoder_mask(model_input: ModelInput) -> bool:
    return _is_attention_mask(model_input) and "encoder" not in model_input.name


def _with_shape(spec: InputSpec, shaped: InputSpec | None) -> InputSpec:
    return spec.model_copy(update={"shape": shaped.shape}) if shaped else spec


def _is_attention_mask(model_input: ModelInput) -> bool:
    return model_input.name.endswith("attention_mask") and len(model_input.dims or ()) == 2


def _channels(graph: onnx.GraphProto) -> dict[str, int]:
    """The size of axis 1 of each value that a convolution reads, where no other size would fit."""
    weights = {tensor.name: tensor.dims for tensor in graph.initializer}
    return {
        node.input[0]: weights[node.input[1]][1]
        * next((each.i for each in node.attribute if each.name == "group"), 1)
        for node in graph.node
        if node.op_type == "Conv" and len(weights.get(node.input[1], ())) > 2
    }


def _fixed_batch(inputs: Sequence[ModelInput]) -> int:
    leading = {each.dims[0] if each.dims and len(each.dims) > 1 else None for each in inputs}
    size = leading.pop() if len(leading) == 1 else None
    return max(size, 1) if isinstance(size, int) else 1


def _named_sizes(inputs: Sequence[ModelInput], channels: Mapping[str, int]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for each in inputs:
        is_time_major = any(dim in BATCH_NAMES for dim in (each.dims or ())[1:])
        for axis, dim in enumerate(each.dims or ()):
            if isinstance(dim, int) or (axis == 0 and not is_time_major):
                continue
            for term in dim_terms(dim):
                if not (term.isdecimal() or term in (*BATCH_NAMES, UNNAMED)):
                    sizes.setdefault(term, FREE_SIZE)
            if axis == 1 and dim in sizes and each.name in channels:
                sizes[dim] = channels[each.name]
    return sizes


def _whole_shape(
    model_input: ModelInput, sizes: Mapping[str, int], channels: Mapping[str, int]
) -> tuple[int, ...]:
    def size(axis: int, dim: int | str) -> int:
        if isinstance(dim, int):
            return dim
        if dim != UNNAMED:
            return sum(int(t) if t.isdecimal() else sizes.get(t, 1) for t in dim_terms(dim))
        if axis == 1 and dims[0] in _RECURRENT_LAYERS and len(dims) == 3:
            return 1  # a recurrent state is [layers, batch, width]
        return {0: 1, 1: channels.get(model_input.name, FREE_SIZE)}.get(axis, FREE_SIZE)

    dims = (UNNAMED, UNNAMED) if model_input.dims is None else model_input.dims
    return tuple(size(axis, dim) for axis, dim in enumerate(dims))
