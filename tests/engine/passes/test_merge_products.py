from perfgate_engine.passes.merge_products import merge_products
from tests.engine.passes.expect import assert_becomes, assert_stays


def products(b, *widths):
    x = b.x(3, 4)
    return [b.matmul(x, b.w(4, width)) for width in widths]


def test_products_of_one_input_become_slices_of_one():
    def after(b):
        (joined,) = products(b, 32)
        return [b.slice(joined, 1, *bounds) for bounds in [(0, 16), (16, 24), (24, 32)]]

    assert_becomes(merge_products, lambda b: products(b, 16, 8, 8), after)


def test_products_of_different_inputs_stay_apart():
    assert_stays(merge_products, lambda b: products(b, 8) + products(b, 8))


def test_widths_that_would_misalign_a_slice_stay_apart():
    assert_stays(merge_products, lambda b: products(b, 5, 8))


def test_weights_that_are_computed_stay_apart():
    assert_stays(
        merge_products, lambda b: [b.matmul(x := b.x(3, 4), b.x(4, 8)), b.matmul(x, b.w(4, 8))]
    )


def test_the_work_that_follows_is_joined_with_them():
    def before(b):
        x = b.x(3, 4)
        return [b.relu(b.linear(x, 8)) for _ in range(2)]

    def after(b):
        joined = b.relu(b.linear(b.x(3, 4), 16))
        return [b.slice(joined, 1, 0, 8), b.slice(joined, 1, 8, 16)]

    assert_becomes(merge_products, before, after)


def test_products_with_unlike_work_or_a_residual_stay_apart():
    assert_stays(merge_products, lambda b: [b.relu(b.linear(x := b.x(3, 4), 8)), b.linear(x, 8)])
    assert_stays(merge_products, lambda b: [b.add(y, b.x(3, 8)) for y in products(b, 8, 8)])
