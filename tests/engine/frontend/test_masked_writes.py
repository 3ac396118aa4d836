"""`x[mask] = value`, as torch exports it."""

import numpy as np
import pytest

import perfgate_engine as pe
from tests.engine.frontend.harness import check_model, draws, normal, on_each_target, parse

X = normal(*draws(1), 3, 4, 2)


def lists_places(target, mask, value="Constant <value = float {7}> ()", reduction="none"):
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
    return "places" in [step.kind for step in pe.dry_run(model, "cuda", feeds=feeds).steps]


@on_each_target
@pytest.mark.parametrize("shape", [(3, 4, 2), (3, 4), (3,), (1, 3)])
def test_writing_one_number_needs_no_list_of_places(target, shape):
    mask = np.arange(np.prod(shape)).reshape(shape) % 3 != 1
    assert not lists_places(target, mask)
    assert not lists_places(target, mask, "Cast <to = 1> (stored)")


@on_each_target
def test_other_writes_still_list_their_places(target):
    mask = X[..., 0] > 0
    assert lists_places(target, mask, reduction="add")
    assert lists_places(target, mask, "Constant <value = float[2] {7, 8}> ()")
    assert lists_places(target, mask, "Neg (old)")
