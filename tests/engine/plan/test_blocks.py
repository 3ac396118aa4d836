"""Plans with branches and loops for `cuda`, with their real arena and kernels."""

import pytest

from perfgate_engine.codegen.nvrtc import compile_source
from perfgate_engine.codegen.services import condition_kernel
from perfgate_engine.frontend.load import load_model
from perfgate_engine.specialise import Specialiser
from tests.engine.emulator import build_for_gpu, build_for_host, emulate
from tests.engine.frontend.harness import assert_same, parse, reference
from tests.engine.frontend.test_control import UNTIL_LARGE, X
from tests.engine.graphs import options_for


def plan_for(model, feeds, precision="fp32"):
    return Specialiser(load_model(model), options_for("cuda", precision)).first(feeds).plan


@pytest.mark.parametrize(
    "build", [build_for_host, pytest.param(build_for_gpu, marks=pytest.mark.gpu)]
)
@pytest.mark.sanitized
def test_the_kernels_of_a_loop_and_its_branch(build):
    model, feeds = parse(UNTIL_LARGE), {"x": X * 9}
    outputs = emulate(plan_for(model, feeds), feeds, choose=lambda found: found[:1], build=build)
    wanted = reference(model, feeds)
    del wanted["peaks"]
    assert_same({name: outputs[name] for name in wanted}, wanted)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_loop_stacks_its_rows_in_place(precision):
    steps = plan_for(parse(UNTIL_LARGE), {"x": X}, precision).steps
    (stacking,) = (step for step in steps if step.kind == "scatter")
    assert stacking.within and stacking.inputs[0] == stacking.output


def test_nvrtc_compiles_the_kernel_that_sets_a_condition():
    assert compile_source(condition_kernel().source(), 80).startswith(b"\x7fELF")
