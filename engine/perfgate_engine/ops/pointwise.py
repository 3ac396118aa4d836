"""Elementwise primitives. Operands have one rank, and axes of extent 1 broadcast."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from perfgate_engine.ir.graph import Op
from perfgate_engine.ir.types import BOOL, Array, DType, TensorType


class Elementwise(Op):
    """Each element of the result comes from the operands' elements at its own position."""


@dataclass(frozen=True, eq=False)
class Pointwise(Elementwise):
    name: str
    numpy: Callable[..., Any]
    c: str
    """A C++ expression over operands {0}, {1}, ...; `codegen/prelude.cuh` has the helpers."""
    predicate: bool = field(default=False, kw_only=True)

    def infer(self, *inputs: TensorType) -> TensorType:
        values = inputs[1:] if self is WHERE else inputs
        if len({value.dtype for value in values}) > 1 or len({len(i.shape) for i in inputs}) > 1:
            raise ValueError(f"{self.name} of {' and '.join(map(str, inputs))}")
        shape = np.broadcast_shapes(*(value.shape for value in inputs))
        return TensorType(BOOL if self.predicate else values[0].dtype, shape)

    def evaluate(self, *inputs: Array) -> Array:
        return np.asarray(self.numpy(*inputs))

    @property
    def allocates(self) -> bool:
        return isinstance(self.numpy, np.ufunc)

    def evaluate_over(self, spare: Array, *inputs: Array) -> Array:
        if self is MAX and inputs[1].size == 1 and spare.dtype.kind == "f":
            # NumPy's loop for this is twice as fast as that of `maximum` with a scalar.
            return inputs[0].clip(inputs[1].item(), np.inf, out=spare)
        if not self.allocates:
            return self.evaluate(*inputs)
        return np.asarray(self.numpy(*inputs, out=spare, casting="unsafe"))

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Cast(Elementwise):
    dtype: DType

    def infer(self, *inputs: TensorType) -> TensorType:
        return TensorType(self.dtype, inputs[0].shape)

    def evaluate(self, *inputs: Array) -> Array:
        return inputs[0].astype(self.dtype)

    def __repr__(self) -> str:
        return "cast"


def _divide(x: Array, y: Array) -> Any:
    """Integers truncate toward zero, exactly even above 2**53."""
    return x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y


def _power(x: Array, y: Array) -> Any:
    if x.dtype.kind == "f":
        return np.power(x, y)
    result = np.power(x, np.abs(y))
    return np.where((y < 0) & (np.abs(x) != 1), 0, result)


def _erf(x: Array) -> Any:
    from scipy.special import erf  # A quarter of a second that most CNNs need not pay.

    return erf(x)


def _gelu(x: Array) -> Any:
    y = _erf(x * 0.5**0.5)
    y += 1
    y *= 0.5
    y *= x
    return y


def _gelu_tanh(x: Array) -> Any:
    return 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * x * (1 + 0.044715 * x * x)))


ADD = Pointwise("add", np.add, "{0} + {1}")
SUB = Pointwise("sub", np.subtract, "{0} - {1}")
MUL = Pointwise("mul", np.multiply, "{0} * {1}")
DIV = Pointwise("div", _divide, "divide({0}, {1})")
FMOD = Pointwise("fmod", np.fmod, "truncated_mod({0}, {1})")
MOD = Pointwise("mod", np.mod, "floored_mod({0}, {1})")
POW = Pointwise("pow", _power, "power({0}, {1})")
MAX = Pointwise("max", np.maximum, "maximum({0}, {1})")
MIN = Pointwise("min", np.minimum, "minimum({0}, {1})")

NEG = Pointwise("neg", np.negative, "-{0}")
ABS = Pointwise("abs", np.abs, "absolute({0})")
SIGN = Pointwise("sign", np.sign, "{0} != {0} ? {0} : ({0} > 0) - ({0} < 0)")
FLOOR = Pointwise("floor", np.floor, "floor({0})")
CEIL = Pointwise("ceil", np.ceil, "ceil({0})")
ROUND = Pointwise("round", np.rint, "rint({0})")

SQRT = Pointwise("sqrt", np.sqrt, "sqrt({0})")
EXP = Pointwise("exp", np.exp, "exponential({0})")
EXPM1 = Pointwise("expm1", np.expm1, "expm1({0})")
LOG = Pointwise("log", np.log, "log({0})")
LOG1P = Pointwise("log1p", np.log1p, "log1p({0})")
ERF = Pointwise("erf", _erf, "erf({0})")
SIGMOID = Pointwise("sigmoid", lambda x: 1 / (1 + np.exp(-x)), "sigmoid({0})")
GELU = Pointwise("gelu", _gelu, "gelu({0})")
GELU_TANH = Pointwise("gelu_tanh", _gelu_tanh, "gelu_tanh({0})")

SIN = Pointwise("sin", np.sin, "sin({0})")
COS = Pointwise("cos", np.cos, "cos({0})")
TAN = Pointwise("tan", np.tan, "tan({0})")
ASIN = Pointwise("asin", np.arcsin, "asin({0})")
ACOS = Pointwise("acos", np.arccos, "acos({0})")
ATAN = Pointwise("atan", np.arctan, "atan({0})")
SINH = Pointwise("sinh", np.sinh, "sinh({0})")
COSH = Pointwise("cosh", np.cosh, "cosh({0})")
TANH = Pointwise("tanh", np.tanh, "tanh({0})")
ASINH = Pointwise("asinh", np.arcsinh, "asinh({0})")
ACOSH = Pointwise("acosh", np.arccosh, "acosh({0})")
ATANH = Pointwise("atanh", np.arctanh, "atanh({0})")

EQUAL = Pointwise("equal", np.equal, "{0} == {1}", predicate=True)
LESS = Pointwise("less", np.less, "{0} < {1}", predicate=True)
LESS_EQUAL = Pointwise("less_equal", np.less_equal, "{0} <= {1}", predicate=True)
IS_NAN = Pointwise("is_nan", np.isnan, "{0} != {0}", predicate=True)
WHERE = Pointwise("where", np.where, "{0} ? {1} : {2}")

# Bitwise on integers, logical on booleans.
AND = Pointwise("and", np.bitwise_and, "{0} & {1}")
OR = Pointwise("or", np.bitwise_or, "{0} | {1}")
XOR = Pointwise("xor", np.bitwise_xor, "{0} ^ {1}")
NOT = Pointwise("not", np.invert, "invert({0})")
SHIFT_LEFT = Pointwise("shift_left", np.left_shift, "shift_left({0}, {1})")
SHIFT_RIGHT = Pointwise("shift_right", np.right_shift, "shift_right({0}, {1})")
