"""`x[mask] = value`, as torch exports it."""

import numpy as np
import pytest

import perfgate_engine as pe
from tests.engine.frontend.harness import check_model, draws, normal, on_each_target, parse

X = normal(*draws(1), 3, 4, 2)


def host_steps(target, mask, value="Constant <value = float {7}> ()", reduction="none"):
    """Checks the outputs too."""
    model = parse(f"""g (float[3, 4, 2] x, bool{list(mask.shape)} mask) => (float[3, 4, 2] y)
        <double stored = {{5}}> {{
        found = NonZero (mask)
        places = Transpose <perm = [1, 0]> (found)
        old = GatherND (x, places)
        shape = Shape (old)
        value = {value}
        updates = Expand (value, shape)
        y = ScatterND <reduction = "{reduction}"> (x, places, updates)
    }}""")
    feeds = {"x": X, "mask": mask}
    check_model(target, model, feeds)
    return pe.dry_run(model, "cuda", feeds=feeds).host_steps


@on_each_target
@pytest.mark.parametrize("shape", [(3, 4, 2), (3, 4), (3,), (1, 3)])
def test_writing_one_number_needs_no_host_step(target, shape):
    mask = np.arange(np.prod(shape)).reshape(shape) % 3 != 1
    assert host_steps(target, mask) == 0
    assert host_steps(target, mask, "Cast <to = 1> (stored)") == 0


@on_each_target
def test_other_writes_still_list_their_places(target):
    mask = X[..., 0] > 0
    assert host_steps(target, mask, reduction="add") == 1
    assert host_steps(target, mask, "Constant <value = float[2] {7, 8}> ()") == 1
    assert host_steps(target, mask, "Neg (old)") == 1
