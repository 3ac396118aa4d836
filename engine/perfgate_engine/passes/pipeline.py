"""The passes, in order."""

from collections.abc import Container

from perfgate_engine.ir.graph import Graph, Node
from perfgate_engine.ir.types import HALVES
from perfgate_engine.options import Options, Target
from perfgate_engine.passes.align_products import align_products
from perfgate_engine.passes.compact_mask import compact_mask
from perfgate_engine.passes.expand_windows import (
    expand_pool,
    expand_pool_unless_cudnn,
    expand_product,
)
from perfgate_engine.passes.fold_affine import fold_affine
from perfgate_engine.passes.fold_stride import fold_stride
from perfgate_engine.passes.fuse_attention import fuse_attention
from perfgate_engine.passes.fuse_epilogue import fuse_epilogue
from perfgate_engine.passes.join_groups import join_groups
from perfgate_engine.passes.merge_products import merge_products
from perfgate_engine.passes.recognise_gelu import approximate_gelu, recognise_gelu
from perfgate_engine.passes.rewrite import Rewriter, Rule, rewrite
from perfgate_engine.passes.simplify import simplify
from perfgate_engine.plan.widths.needs import before_steps


def optimise(graph: Graph, options: Options) -> Graph:
    cuda = options.target is Target.CUDA
    graph = rewrite(graph, simplify)
    graph = rewrite(graph, recognise_gelu)
    if options.fast_math:
        graph = rewrite(graph, _in_16_bits(approximate_gelu, options))
    graph = rewrite(graph, _in_16_bits(fuse_attention, options))
    graph = compact_mask(graph)
    graph = rewrite(graph, _except_at(fold_affine, before_steps(graph)))
    if cuda:
        graph = rewrite(graph, expand_product)
        graph = rewrite(graph, expand_pool_unless_cudnn if options.cudnn_pooling else expand_pool)
    graph = rewrite(graph, fuse_epilogue)
    graph = merge_products(graph)
    if cuda:
        graph = rewrite(graph, _in_16_bits(fold_stride, options))
        graph = rewrite(graph, _in_16_bits(join_groups, options))
        graph = rewrite(graph, align_products)
    return graph


def _except_at(rule: Rule, nodes: Container[Node]) -> Rule:
    return lambda b, node: None if b.original in nodes else rule(b, node)


def _in_16_bits(rule: Rule, options: Options) -> Rule:
    def guarded(b: Rewriter, node: Node) -> Node | None:
        return rule(b, node) if options.storage(node.dtype, node.origins) in HALVES else None

    return guarded
