"""Check what a caller gives against the inputs that a model declares."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from perfgate_engine.errors import ModelError
from perfgate_engine.frontend.model import Declaration, Model
from perfgate_engine.ir.types import Array, Shape, TensorType

Feeds = Mapping[str, Any]
"""Arrays, or what NumPy makes arrays of. A sequence is a list, and an empty optional None."""
Outputs = dict[str, Any]
"""Arrays. Where the model says so, a list of arrays or None."""
Shapes = Mapping[str, Sequence[int]]


def check_feeds(model: Model, feeds: Feeds) -> dict[str, Array]:
    """The feeds as arrays. Python's numbers and lists take the declared type.

    A sequence becomes its length, and an array for each item.
    """
    _check_names(model, feeds)
    needed = (name for name in required_inputs(model) if not model.inputs[name].is_optional)
    if missing := [name for name in needed if name not in feeds]:
        wanted = ", ".join(f"{name!r} ({model.inputs[name]})" for name in missing)
        raise ModelError(f"no value was given for input {wanted}")
    arrays = {}
    for name, feed in feeds.items():
        declared = model.inputs[name]
        if feed is None and declared.is_optional:
            continue
        if not declared.is_sequence:
            arrays[name] = _check_feed(name, declared, feed)
        elif isinstance(feed, list | tuple):
            arrays[name] = np.asarray(len(feed))
            # Like ONNX Runtime, let items differ from the declared shape, as they often do.
            each = Declaration(declared.dtype, None)
            items = {item_name(name, number): item for number, item in enumerate(feed)}
            arrays |= {own: _check_feed(own, each, item) for own, item in items.items()}
        else:
            raise ModelError(f"input {name!r} must be {declared}")
    return arrays


def feed_types(
    model: Model, arrays: Mapping[str, Array]
) -> dict[str, TensorType | tuple[TensorType, ...]]:
    """Of the inputs that `check_feeds` made these arrays from."""
    types = {name: TensorType(x.dtype, x.shape) for name, x in arrays.items()}
    return {
        name: tuple(types[item_name(name, number)] for number in range(arrays[name].item()))
        if declared.is_sequence
        else types[name]
        for name, declared in model.inputs.items()
        if name in arrays
    }


def item_name(name: str, number: int) -> str:
    return f"{name}[{number}]"


def input_types(model: Model, shapes: Shapes) -> dict[str, TensorType]:
    """The types of the required inputs. Those that `shapes` leaves out must have fixed shapes."""
    _check_names(model, shapes)
    types = {}
    for name in required_inputs(model):
        declared = model.inputs[name]
        if declared.is_sequence:
            raise ModelError(f"input {name!r} is {declared}, so a plan needs feeds, not shapes")
        shape = tuple(map(int, shapes[name])) if name in shapes else _fixed_shape(name, declared)
        types[name] = TensorType(declared.dtype, shape)
        _check_shape(name, declared, shape)
    return types


def required_inputs(model: Model) -> list[str]:
    return [name for name in model.inputs if name not in model.body.constants]


def _check_names(model: Model, names: Collection[str]) -> None:
    for name in names:
        if name not in model.inputs:
            inputs = ", ".join(map(repr, required_inputs(model))) or "none"
            raise ModelError(f"the model has no input {name!r}; its inputs are {inputs}")


def _check_feed(name: str, declared: Declaration, feed: npt.ArrayLike) -> Array:
    try:
        array = np.asarray(feed, None if hasattr(feed, "dtype") else declared.dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise ModelError(f"input {name!r} must be {declared}: {error}") from error
    if array.dtype != declared.dtype:
        raise ModelError(f"input {name!r} must be {declared.dtype.name}, not {array.dtype}")
    _check_shape(name, declared, array.shape)
    return array


def _fixed_shape(name: str, declared: Declaration) -> Shape:
    fixed = tuple(n for n in declared.shape or () if isinstance(n, int))
    if fixed != declared.shape:
        raise ModelError(f"input {name!r} is {declared}, so its shape must be given")
    return fixed


def _check_shape(name: str, declared: Declaration, shape: Shape) -> None:
    wanted = shape if declared.shape is None else declared.shape
    fits = len(wanted) == len(shape) and all(
        n >= 0 and (isinstance(want, str) or want == n)
        for want, n in zip(wanted, shape, strict=True)
    )
    if not fits:
        raise ModelError(f"input {name!r} is {declared}, which shape {list(shape)} does not fit")
