"""A hash of what compiling decided, so that two versions of the engine can be told to agree."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from types import FunctionType

import numpy as np

from perfgate_engine.compiler import Executable
from perfgate_engine.options import Target
from perfgate_engine.plan.steps import Plan
from perfgate_engine.summary import Fingerprint

# Their work ends in a plan, or in the text of a kernel. Operations are here because they infer
# shapes and fold constants while compiling; their callers see which of them run afterwards.
_COMPILING = (
    "builder.py",
    "integer_products.py",
    "targets.py",
    "codegen/*",
    "ir/*.py",
    "ops/*.py",
    "passes/*.py",
    "plan/*.py",
)
_CONVERTING = ("frontend/*.py",)
_GPU_ONLY = ("cuda/*.py", "tuning/*.py")


def fingerprint_of(stages: Sequence[tuple[Plan, Executable]], target: Target) -> Fingerprint:
    digest = hashlib.sha256()
    for piece in _pieces([(plan, executable.choices()) for plan, executable in stages], {}):
        digest.update(len(piece).to_bytes(8))
        digest.update(piece)
    # What the host does between stages was read by the frontend, and is in no plan.
    converting = _CONVERTING if len(stages) == 1 else ()
    unused = _GPU_ONLY if target is Target.CPU else ()
    return Fingerprint(digest.hexdigest(), covers=(*_COMPILING, *converting, *unused))


def _pieces(value: object, seen: dict[int, int]) -> Iterator[bytes | memoryview]:
    """Every field at any depth, so that a field which a plan gains later cannot be forgotten."""
    yield type(value).__qualname__.encode()
    if dataclasses.is_dataclass(value):
        # Which step reads which buffer is told by identity.
        if id(value) in seen:
            yield seen[id(value)].to_bytes(8)
            return
        seen[id(value)] = len(seen)
        for field in dataclasses.fields(value):
            yield from _pieces(getattr(value, field.name), seen)
    elif isinstance(value, tuple | list | Mapping):
        yield len(value).to_bytes(8)
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _pieces(item, seen)
    elif isinstance(value, np.ndarray):
        yield repr((value.dtype, value.shape, value.strides)).encode()
        yield np.ascontiguousarray(value.ravel("K")).view(np.uint8).data
    elif isinstance(value, FunctionType):
        yield f"{value.__module__}.{value.__qualname__}".encode()
        yield from _pieces([cell.cell_contents for cell in value.__closure__ or ()], seen)
    elif isinstance(value, type(np.where)):
        # Unlike a ufunc, such a function of NumPy's shows its address.
        yield value.__name__.encode()
    else:
        # An object of an unforeseen kind shows its address here, and so matches nothing.
        yield repr(value).encode()
