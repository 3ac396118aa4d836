"""Resizing and sampling in every mode, and across the opsets that changed them."""

import numpy as np
import pytest

from tests.engine.frontend.harness import Fixed, check, draws, normal, on_each_target, pick

pytestmark = on_each_target

TRANSFORMATIONS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
NOTHING = Fixed([], np.float32)


def image(random):
    return normal(random, 2, 2, *random.integers(2, 9, 2))


def scales_or_sizes(random):
    if random.random() < 0.5:
        return Fixed([1, 1, *random.choice([0.5, 0.75, 1.5, 2, 2.5, 3], 2)], np.float32), None
    return None, Fixed([2, 2, *random.integers(1, 15, 2)])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(target, mode):
    for random in draws(50):
        settings = {
            "coordinate_transformation_mode": pick(random, *TRANSFORMATIONS),
            "nearest_mode": pick(random, *ROUNDINGS),
            "cubic_coeff_a": pick(random, -0.5, -0.75),
            "exclude_outside": pick(random, 0, 1) if mode == "cubic" else 0,
        }
        check(
            target, "Resize", image(random), None, *scales_or_sizes(random), mode=mode, **settings
        )


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_resize_with_antialiasing(target, mode):
    for random in draws(10):
        x = normal(random, 2, 2, 17, 12)
        check(target, "Resize", x, None, *scales_or_sizes(random), mode=mode, antialias=1)


def test_resize_takes_empty_tensors_for_absent_inputs_and_tensorflows_old_mode(target):
    for random in draws(10):
        sizes = Fixed([2, 2, *random.integers(1, 15, 2)])
        settings = {
            "coordinate_transformation_mode": "tf_half_pixel_for_nn",
            "nearest_mode": "floor",
        }
        check(target, "Resize", image(random), NOTHING, NOTHING, sizes, opset=11, **settings)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_crops_and_fills_what_lies_outside(target, mode):
    for random in draws(8):
        roi = Fixed([0, 0, *random.uniform(-0.3, 0.4, 2), 1, 1, *random.uniform(0.6, 1.3, 2)], "f4")
        settings = {
            "coordinate_transformation_mode": "tf_crop_and_resize",
            "extrapolation_value": 7.0,
        }
        check(
            target, "Resize", image(random), roi, None, Fixed([2, 2, 9, 10]), mode=mode, **settings
        )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_the_forms_before_opset_11(target, mode):
    for random in draws(8):
        up = [1, 1, *random.choice([1.5, 2, 3], 2)]
        down = [1, 1, *random.choice([0.5, 0.6, 2], 2)]
        check(target, "Upsample", image(random), scales=[*map(float, up)], mode=mode, opset=7)
        check(target, "Upsample", image(random), Fixed(up, np.float32), mode=mode, opset=9)
        check(target, "Resize", image(random), Fixed(down, np.float32), mode=mode, opset=10)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_of_bytes(target, mode):
    x = np.random.default_rng(0).integers(0, 256, (1, 3, 5, 6), np.uint8)
    check(
        target,
        "Resize",
        x,
        None,
        None,
        Fixed([1, 3, 8, 11]),
        mode=mode,
        steps=int(mode == "linear"),
    )


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
def test_grid_sample(target, mode, padding_mode):
    for random in draws(4):
        rank = 2 if mode == "cubic" else pick(random, 2, 3)
        x = normal(random, 2, 3, *random.integers(2, 6, rank))
        grid = normal(random, 2, *random.integers(1, 5, rank), rank) * 1.5
        settings = {"mode": mode, "padding_mode": padding_mode, "align_corners": pick(random, 0, 1)}
        check(target, "GridSample", x, grid, **settings)


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align_with_regions_that_overhang(target, mode):
    for random in draws(10):
        corners = np.sort(random.uniform(-6, 26, (5, 2, 2)), 1).reshape(5, 4).astype(np.float32)
        settings = {
            "coordinate_transformation_mode": pick(random, "half_pixel", "output_half_pixel"),
            "sampling_ratio": pick(random, 0, 1, 2),
            "output_height": 3,
            "output_width": 2,
            "spatial_scale": 0.5,
        }
        x, images = normal(random, 2, 3, 9, 11), random.integers(0, 2, 5)
        check(target, "RoiAlign", x, corners, images, mode=mode, **settings)


def test_max_roi_pool_with_regions_that_overhang(target):
    for random in draws(10):
        corners = np.sort(random.integers(-6, 27, (5, 2, 2)), 1).reshape(5, 4)
        rois = np.hstack([random.integers(0, 2, (5, 1)), corners]).astype(np.float32)
        settings = {"pooled_shape": [pick(random, 3, 7), 2], "spatial_scale": 0.5}
        check(target, "MaxRoiPool", normal(random, 2, 3, 9, 11), rois, **settings)
