"""Works out the concrete shape of each input from the model, the batch and the zoo's keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from perfgate.errors import UsageError
from perfgate.zoo.cases import Case, listed_dims
from perfgate.zoo.spelling import suggest

Shape = tuple[int, ...]

# Time-major models keep their batch on the second axis, under one of these names.
BATCH_NAMES = ("batch", "batch_size")
UNNAMED = "?"


@dataclass(frozen=True)
class ModelInput:
    """An input as the model declares it. A free dimension is its name, or "?" if it has none."""

    name: str
    dtype: np.dtype[Any]
    dims: tuple[int | str, ...] | None


def declared_inputs(model: onnx.ModelProto) -> list[ModelInput]:
    """List the inputs that must be fed. Old exporters list the weights as inputs too."""
    weights = {tensor.name for tensor in model.graph.initializer}
    weights |= {sparse.values.name for sparse in model.graph.sparse_initializer}
    return [_declared(value) for value in model.graph.input if value.name not in weights]


def resolve_shapes(
    case: Case, inputs: Sequence[ModelInput], given: Mapping[str, Shape]
) -> dict[str, Shape]:
    """Give every input a shape. `given` holds the whole shapes that the user chose."""
    _check_dims(case, inputs)
    sizes = dict(case.dims)
    for each in inputs:
        if each.name in given:
            sizes = _bind(each, given[each.name]) | sizes
    batch_names = {each.dims[0] for each in inputs if each.dims} | set(BATCH_NAMES)
    batch_sizes = {name: case.batch for name in batch_names - {UNNAMED} if isinstance(name, str)}
    shapes = {
        each.name: given[each.name]
        if each.name in given
        else _fill_in(each, case.batch, batch_sizes | sizes)
        for each in inputs
    }
    _check_batch(case, inputs, shapes)
    return shapes


def has_free_batch(model_input: ModelInput, case: Case) -> bool:
    """Tell whether the case's batch is what decides this input's leading dimension."""
    leading = model_input.dims[0] if model_input.dims else None
    return isinstance(leading, str) and leading not in case.dims


def declared_dims(value: onnx.ValueInfoProto) -> tuple[int | str, ...] | None:
    tensor = value.type.tensor_type
    return tuple(map(_declared_dim, tensor.shape.dim)) if tensor.HasField("shape") else None


def format_shape(dims: Sequence[int | str]) -> str:
    return f"[{', '.join(map(str, dims))}]"


def _declared(value: onnx.ValueInfoProto) -> ModelInput:
    tensor = value.type.tensor_type
    is_numeric = tensor.elem_type in onnx.helper.get_all_tensor_dtypes() - {onnx.TensorProto.STRING}
    if not is_numeric:
        fix = "export the model without its preprocessing, or run it with a command backend"
        raise UsageError(f"the input {value.name!r} is not a tensor of numbers; {fix}")
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return ModelInput(value.name, dtype, declared_dims(value))


def _declared_dim(dim: onnx.TensorShapeProto.Dimension) -> int | str:
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return dim.dim_value
    return dim.dim_param or UNNAMED


def _bind(model_input: ModelInput, shape: Shape) -> dict[str, int]:
    """Check a shape against the declared one, and return the sizes that it gives to names."""
    dims = model_input.dims
    if dims is None:
        return {}
    pairs = list(zip(dims, shape, strict=False))
    if len(dims) != len(shape) or any(isinstance(dim, int) and dim != size for dim, size in pairs):
        cause = f"the input {model_input.name!r} is {format_shape(dims)} in the model"
        raise UsageError(f"{cause}, which {format_shape(shape)} does not fit; correct the shape")
    return {dim: size for dim, size in pairs if isinstance(dim, str) and dim != UNNAMED}


def _fill_in(model_input: ModelInput, batch: int, sizes: Mapping[str, int]) -> Shape:
    name, dims = model_input.name, model_input.dims
    whole_shape = f"`inputs: {{{name}: {{shape: [D0, D1]}}}}` or --input-dim {name}:D0,D1"
    if dims is None:
        raise UsageError(f"the model gives the input {name!r} no shape; set {whole_shape}")
    shape = []
    for axis, dim in enumerate(dims):
        size = batch if axis == 0 and dim == UNNAMED else _size_of(dim, sizes)
        if size is None:
            fix = whole_shape if dim == UNNAMED else f"`dims: {{{dim}: SIZE}}`, {whole_shape}"
            cause = f"the input {name!r} is {format_shape(dims)}, and {dim!r} has no size"
            raise UsageError(f"{cause}; set {fix}")
        shape.append(size)
    return tuple(shape)


def _size_of(dim: int | str, sizes: Mapping[str, int]) -> int | None:
    if isinstance(dim, int):
        return dim
    if dim in sizes:
        return sizes[dim]
    # Decoders name the length of their mask "past_sequence_length + 1".
    known = [int(term) if term.isdecimal() else sizes.get(term) for term in dim_terms(dim)]
    return None if None in known else sum(filter(None, known))


def dim_terms(dim: str) -> list[str]:
    return [term.strip() for term in dim.split("+")]


def _check_dims(case: Case, inputs: Sequence[ModelInput]) -> None:
    """Refuse a size for a dimension that the model lacks, unless other models share that size."""
    free = [dim for each in inputs for dim in each.dims or () if isinstance(dim, str)]
    names = [name for dim in free for name in (dim, *dim_terms(dim)) if name != UNNAMED]
    entry = case.entry
    for name in entry.dims:
        if name not in names and (name in listed_dims(entry) or entry.insists_on(f"dims.{name}")):
            raise UsageError(f"the model has no free dimension {name!r}; {suggest(name, names)}")


def _check_batch(case: Case, inputs: Sequence[ModelInput], shapes: Mapping[str, Shape]) -> None:
    """Refuse a batch that no input has, since the rate would count work that is not done.

    A batch of 1 always holds: it counts a run as one inference, whatever the shapes.
    """
    found = [shape[0] for shape in shapes.values() if shape]
    for each in inputs:
        pairs = zip(each.dims or (), shapes[each.name], strict=False)
        found += [size for dim, size in pairs if dim in BATCH_NAMES]
    if case.batch != 1 and case.batch not in found:
        fixed = found[0] if found else 1
        axis = next((f" (axis 0 of {name!r})" for name, shape in shapes.items() if shape), "")
        cause = f"the model's inputs fix the batch at {fixed}, but batch {case.batch} was asked for"
        cause += axis
        raise UsageError(f"{cause}; use batch {fixed}, or leave the leading dimension free")
