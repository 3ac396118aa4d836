"""The generated kernels that can run a step."""

from collections.abc import Callable
from functools import partial
from itertools import islice

from perfgate_engine.codegen.attention.problem import Problem
from perfgate_engine.codegen.attention.warpgroups import group_kernel, group_tiles
from perfgate_engine.codegen.attention.warps import warp_kernel, warp_tiles
from perfgate_engine.codegen.chain import chain_kernel, chain_tiles
from perfgate_engine.codegen.detection import detection_kernel
from perfgate_engine.codegen.gemm import has_short_offsets
from perfgate_engine.codegen.lines import line_kernels
from perfgate_engine.codegen.nibbles import nibble_kernel, nibble_tiles
from perfgate_engine.codegen.packed import packed_kernel, packed_tiles
from perfgate_engine.codegen.pair import pair_kernel, pair_tiles
from perfgate_engine.codegen.parts import parts_kernel
from perfgate_engine.codegen.product import product_kernel, product_tiles
from perfgate_engine.codegen.recurrent import recurrent_kernel, recurrent_teams
from perfgate_engine.codegen.region import may_approximate, region_kernel
from perfgate_engine.codegen.schedule import schedules
from perfgate_engine.codegen.source import Kernel
from perfgate_engine.codegen.streaming import streaming_kernel
from perfgate_engine.codegen.warpgroup import warpgroup_kernel, warpgroup_tiles
from perfgate_engine.ir.types import FLOAT8, HALVES
from perfgate_engine.ops.linalg import Attention
from perfgate_engine.ops.recurrent import Recurrence
from perfgate_engine.ops.window import Conv
from perfgate_engine.options import Options, Tuning
from perfgate_engine.plan.anchors import streams_weights
from perfgate_engine.plan.pairs import is_pair
from perfgate_engine.plan.placement import AlongLines, Detection, Product
from perfgate_engine.plan.siblings import streamed_weights
from perfgate_engine.plan.steps import Step
from perfgate_engine.targets import H100, Hardware

BESIDE_WARPGROUPS = 2
"""Tiles of mma.sync to try where wgmma runs too. More gained under 1% on the `bench` suite."""

Choices = dict[str, Callable[[], Kernel]]


def kernel_choices(step: Step, options: Options, hardware: Hardware = H100) -> Choices:
    """By label, the likeliest first. Empty for a step that only a library or the host can run."""
    exhaustive, anchor = options.tuning is Tuning.EXHAUSTIVE, step.anchor
    approximate = may_approximate(step, options)
    if step.parts:
        approximate = all(may_approximate(part, options) for part in step.parts)
        return {"a range of blocks for each part": partial(parts_kernel, step, approximate)}
    if is_pair(step):
        tiles = pair_tiles(step, hardware)
        return {str(t): partial(pair_kernel, step, t, hardware, approximate) for t in tiles}
    if step.chain and anchor and isinstance(anchor.op, Conv):
        held = chain_tiles(step, hardware, exhaustive)
        return {str(tile): partial(chain_kernel, step, tile, approximate) for tile in held}
    if anchor is None:
        found = schedules(step, exhaustive)
        return {str(each): partial(region_kernel, step, each, approximate) for each in found}
    if step.on_host:
        return {}
    if isinstance(anchor.op, Attention):
        return _attention_choices(Problem.of(step), options, hardware)
    if isinstance(anchor.op, Recurrence):
        teams = recurrent_teams(step, hardware, exhaustive)
        return {str(t): partial(recurrent_kernel, step, t, hardware, approximate) for t in teams}
    if isinstance(anchor.op, AlongLines):
        return line_kernels(step, anchor.op)
    if isinstance(anchor.op, Detection):
        return {"by hand": partial(detection_kernel, step, anchor.op)}
    if not isinstance(anchor.op, Product):
        return {}
    if anchor.inputs[1].is_computed:
        return _by_packed_weights(step, hardware, exhaustive, approximate)
    streamed: Choices = {}
    if streamed_weights(step) and has_short_offsets(step):
        streamed["streaming the weights"] = partial(streaming_kernel, step, hardware, approximate)
    if step.chain or (streamed and streams_weights(anchor)):
        return streamed
    on_warps: Choices = streamed | {
        str(tile): partial(product_kernel, step, tile, hardware, approximate)
        for tile in product_tiles(step, hardware, exhaustive)
    }
    # wgmma adds E4M3 products up with about 14 bits, which only a narrow result hides.
    is_narrow = options.precision.storage in HALVES and step.output.dtype.itemsize <= 2
    if anchor.inputs[0].dtype == FLOAT8 and not is_narrow:
        return on_warps
    on_groups: Choices = {
        str(tile): partial(warpgroup_kernel, step, tile, hardware, approximate)
        for tile in warpgroup_tiles(step, hardware, exhaustive)
    }
    if on_groups and not exhaustive:
        on_warps = dict(islice(on_warps.items(), BESIDE_WARPGROUPS))
    # In a search the first checks the others, so it is the plainer kernel.
    return on_groups | on_warps if options.tuning is Tuning.OFF else on_warps | on_groups


def _attention_choices(problem: Problem, options: Options, hardware: Hardware) -> Choices:
    exhaustive = options.tuning is Tuning.EXHAUSTIVE
    on_groups: Choices = {
        str(tile): partial(group_kernel, problem, tile, hardware)
        for tile in group_tiles(problem, hardware, exhaustive)
    }
    tiles = warp_tiles(problem, hardware, exhaustive)
    if on_groups and not exhaustive:
        tiles[BESIDE_WARPGROUPS:] = (t for t in tiles[BESIDE_WARPGROUPS:] if t.key_warps > 1)
    on_warps: Choices = {str(tile): partial(warp_kernel, problem, tile) for tile in tiles}
    return on_groups | on_warps if options.tuning is Tuning.OFF else on_warps | on_groups


def _by_packed_weights(
    step: Step, hardware: Hardware, exhaustive: bool, approximate: bool
) -> Choices:
    assert step.anchor
    on_warps: Choices = {
        str(tile): partial(packed_kernel, step, tile, approximate) for tile in packed_tiles(step)
    }
    on_groups: Choices = {
        str(tile): partial(nibble_kernel, step, tile, hardware, approximate)
        for tile in nibble_tiles(step, hardware, exhaustive)
    }
    return on_groups | on_warps
