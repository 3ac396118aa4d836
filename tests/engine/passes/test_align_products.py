from perfgate_engine.ops.linalg import Attention
from perfgate_engine.passes.align_products import align_products
from tests.engine.passes.expect import assert_becomes, assert_stays


def test_a_convolution_gets_whole_vectors_of_channels():
    assert_becomes(
        align_products,
        lambda b: b.conv(b.x(1, 3, 5), 10, 3),
        lambda b: b.slice(b.conv(b.pad(b.x(1, 3, 5), (0, 0, 0), (0, 1, 0)), 16, 3), 1, 0, 10),
    )


def test_uneven_padding_becomes_a_node():
    assert_becomes(
        align_products,
        lambda b: b.conv(b.x(1, 8, 5), 8, 2, after=1),
        lambda b: b.conv(b.pad(b.x(1, 8, 5), (0, 0, 0), (0, 0, 1)), 8, 2),
    )


def test_a_large_matrix_product_gets_whole_vectors_of_columns():
    assert_becomes(
        align_products,
        lambda b: b.matmul(b.x(128, 128), b.w(128, 1027)),
        lambda b: b.slice(b.matmul(b.x(128, 128), b.w(128, 1032)), 1, 0, 1027),
    )


def test_attention_gets_whole_vectors_in_each_head():
    def attention(b, margin):
        heads = (b.pad(b.x(1, 2, 5, 30), (0,) * 4, (0, 0, 0, margin)) for _ in "qkv")
        return b.slice(b.apply(Attention(0.2), *heads), 3, 0, 30)

    assert_becomes(align_products, lambda b: attention(b, 0), lambda b: attention(b, 2))


def test_small_or_aligned_products_stay():
    assert_stays(align_products, lambda b: b.matmul(b.x(3, 5), b.w(5, 7)))
    assert_stays(align_products, lambda b: b.conv(b.x(1, 8, 5), 16, 3, pad=1))
