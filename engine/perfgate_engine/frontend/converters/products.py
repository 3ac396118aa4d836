"""Matrix products."""

from collections.abc import Callable

from perfgate_engine.frontend.context import Context
from perfgate_engine.frontend.registry import MICROSOFT, converts
from perfgate_engine.ir.graph import Node
from perfgate_engine.ops.host import Determinant


@converts("MatMul")
def matmul(b: Context, x: Node, y: Node) -> Node:
    return _product(b, x, y)


@converts("Gemm", since=7)
def gemm(
    b: Context,
    x: Node,
    y: Node,
    addend: Node | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Node:
    product = b.scale(_product(b, x, y, transA and x.rank > 1, transB), alpha)
    return b.add(product, b.scale(addend, beta)) if addend and beta else product


@converts("FusedMatMul", domain=MICROSOFT)
def fused_matmul(
    b: Context,
    x: Node,
    y: Node,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Node:
    def arrange(operand: Node, batch_second: int, swapped: int) -> Node:
        operand = b.move_axis(operand, 0, -2) if batch_second else operand
        return b.swap_last_axes(operand) if swapped and operand.rank > 1 else operand

    return b.scale(
        matmul(b, arrange(x, transBatchA, transA), arrange(y, transBatchB, transB)), alpha
    )


@converts("Det")
def determinant(b: Context, x: Node) -> Node:
    return b.apply(Determinant(), x)


def _product(b: Context, x: Node, y: Node, swap_x: int = 0, swap_y: int = 0) -> Node:
    if not (x.rank and y.rank):
        raise ValueError("a scalar has no matrix product")
    x, y = b.swap_last_axes(x) if swap_x else x, b.swap_last_axes(y) if swap_y else y
    return allowing_vectors(b, b.matmul, x, y)


def allowing_vectors(b: Context, multiply: Callable[[Node, Node], Node], x: Node, y: Node) -> Node:
    """A vector counts as a row on the left and as a column on the right."""
    product = multiply(b.with_rank(x, max(x.rank, 2)), b.unsqueeze(y, 1) if y.rank == 1 else y)
    return b.squeeze(product, [-2] * (x.rank == 1) + [-1] * (y.rank == 1))
