"""Tensors whose shape depends on data: what follows a NonZero gives what ONNX Runtime gives."""

import numpy as np
import pytest

import perfgate_engine as pe
from perfgate_engine import specialise
from perfgate_engine.frontend import importer, padding
from perfgate_engine.frontend.context import Counted
from tests.engine.frontend.harness import (
    assert_same,
    draws,
    normal,
    on_each_target,
    parse,
    reference,
)

pytestmark = pytest.mark.sanitized
X = normal(*draws(1), 6, 4)
SOME = [[0, 1, 1, 0, 1, 0], [1, 1, 1, 1, 1, 1], [0, 0, 0, 0, 0, 1]]
NONE = [0, 0, 0, 0, 0, 0]

# `rows` are the rows of x that the mask picks, `at` lists them, and `n` is [their number].
PRELUDE = """g (float[6, 4] x, bool[6] mask, float[6, 4] z) => (y) <
    int64[1] c0 = {0}, int64[1] c1 = {1}, int64[1] c2 = {2}, int64[1] c4 = {4}, int64[1] m1 = {-1},
    int64[1] m2 = {-2}, int64[1] far = {-99}, int64 s0 = {0}, int64 s1 = {1}, float zero = {0},
    float never = {-1e9},    float[4, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}, float[4] v = {1, -2, 3, 4}> {
    found = NonZero (mask)
    at = Squeeze (found, c0)
    rows = Gather (x, at)
    n = Shape <end = 1> (rows)
"""
# Weights for two directions of one gate, and a recurrence that has `rows` for its batch.
GATE = "two = Concat <axis = 0> (c2, c4, c4) square = Slice (z, c0, c4) r = Expand (square, two) "
BY_BATCH = GATE + "three = Concat <axis = 0> (c2, c1, c1) h = Expand (rows, three) "
BOTH_WAYS = '<hidden_size = 4, direction = "bidirectional">'
COLUMNS = "up = Greater (v, zero) mixed = Mul (z, v) top = ReduceMax <keepdims = 0> (mixed, c0)"
COLUMNS += " big = Greater (top, v) both = Compress <axis = 1> (rows, big)"

CASES = {
    "rows": "y = Identity (rows)",
    "places": "up = Greater (rows, zero) y = NonZero (up)",
    "size": "y = Size (rows)",
    "elementwise": "a = Mul (rows, v) b = Sigmoid (a) y = Max (b, rows, zero)",
    "pairs": "a = Unsqueeze (rows, c1) y = Sub (a, rows)",
    "two_counts": "other = Compress <axis = 0> (z, mask) y = Add (rows, other)",
    "a_count_of_one": "one = Slice (rows, c0, c1) y = Add (rows, one)",
    "sum": "y = ReduceSum (rows, c0)",
    "product": "y = ReduceProd <keepdims = 0> (rows)",
    "largest": "y = ReduceMax <keepdims = 0> (rows, c0)",
    "norm_of_each": "y = ReduceL2 <keepdims = 0> (rows, c1)",
    "softmax": "y = Softmax <axis = 0> (rows)",
    "log_softmax": "y = LogSoftmax (rows)",
    "running_sum": "y = CumSum <reverse = 1> (rows, s0)",
    "sorted": "y, i = TopK <axis = 0> (rows, n)",
    "top_two": "k = Min (n, c2) t, y = TopK <axis = 0, largest = 0> (rows, k)",
    "top_of_a_fixed_tensor": "y, i = TopK <axis = 0> (z, n)",
    "dense": "a = Gemm (rows, w) y = Relu (a)",
    "layer_norm": "y = LayerNormalization (rows, v)",
    "gram": "t = Transpose (rows) y = MatMul (t, rows)",
    "scores": "t = Transpose (rows) y = MatMul (rows, t)",
    "einsum": 'y = Einsum <equation = "nc,nd,ce->de"> (rows, rows, w)',
    "upper": "y = Trilu (rows)",
    "one_hot": "h = Slice (v, c0, c2) y = OneHot <axis = 0> (at, c4, h)",
    "quantised": "q, s, o = DynamicQuantizeLinear (rows) k = Cast <to = 2> (w)"
    " y = MatMulInteger (q, k, o)",
    "counted_by_a_sum": "m = Cast <to = 7> (mask) k = ReduceSum <keepdims = 0> (m)"
    " y = Range (s0, k, s1)",
    "flat": "y = Reshape (rows, m1)",
    "flat_columns": "t = Transpose (rows) y = Flatten <axis = 0> (t)",
    "rows_of_columns": "s = Concat <axis = 0> (c4, n) y = Reshape <allowzero = 1> (rows, s)",
    "halves": "s = Concat <axis = 0> (m1, c2) y = Reshape (rows, s)",
    "two_counted_axes": COLUMNS + " y = Flatten <axis = 0> (both)",
    "joined": "y = Concat <axis = 0> (rows, z, rows)",
    "side_by_side": "o = Compress <axis = 0> (z, mask) y = Concat <axis = 1> (rows, o)",
    "beside_an_empty_part": "t = Transpose (rows) r = Gather (z, s0) k = Less (r, never)"
    " e = Compress <axis = 0> (t, k) y = Concat <axis = 0> (e, rows)",
    "tail": "y = Slice (rows, m2, c4)",
    "reversed": "y = Slice (rows, m1, far, c0, m2)",
    "front_of_a_fixed_tensor": "y = Slice (z, c1, n)",
    "columns": "y, b = Split <axis = 1, num_outputs = 2> (rows)",
    "split_at_a_count": "j = Concat <axis = 0> (rows, z) six = Add (c2, c4)"
    " s = Concat <axis = 0> (n, six) a, y = Split (j, s)",
    "tiled": "r = Concat <axis = 0> (c2, c1) y = Tile (rows, r)",
    "padded": "p = Concat <axis = 0> (c0, c1, c0, c2) y = Pad (rows, p)",
    "padded_to_a_fixed_length": "k = Sub (c4, n) p = Concat <axis = 0> (c1, c0, k, c1)"
    " y = Pad (rows, p, never)",
    "padded_from_nothing": "e = Slice (v, c0, c0) p = Concat <axis = 0> (c0, n) y = Pad (e, p)",
    "nearest_of_each": "t = Transpose (rows) g = MatMul (rows, t) y = ArgMax <axis = 1> (g)",
    "sized_by_a_branch": "k = Less (c2, n) s = If (k) <then_branch = a () => (p) {"
    " p = Identity (c2) }, else_branch = b () => (q) { q = Neg (m1) }> y = ConstantOfShape (s)",
    "expanded": "s = Concat <axis = 0> (n, c1) y = Expand (v, s)",
    "filled": "s = Shape (rows) y = ConstantOfShape (s)",
    "numbered": "end = Squeeze (n) i = Range (s0, end, s1) j = Sub (i, end) y = Gather (rows, j)",
    "elements": "up = Greater (rows, zero) p = NonZero (up) t = Transpose (p)"
    " y = GatherND (rows, t)",
    "best_of_each": "i = ArgMax <axis = 1> (rows) y = GatherElements <axis = 1> (rows, i)",
    "put_back": "i = Transpose (found) y = ScatterND (z, i, rows)",
    "added_up": "i = Transpose (found) j = Div (i, c4)"
    ' y = ScatterND <reduction = "add"> (z, j, rows)',
    "put_back_by_elements": "i = Transpose (found) s = Shape (rows) j = Expand (i, s)"
    " y = ScatterElements (z, j, rows)",
    "mirrored": 'p = Concat <axis = 0> (c0, c1, c0, c2) y = Pad <mode = "reflect"> (rows, p)',
    "batch_norm": "a = Abs (v) y = BatchNormalization (rows, v, v, v, a)",
    "unit_rows": "y = LpNormalization (rows)",
    "on_a_grid": "a = Abs (v) q = QuantizeLinear (rows, a) y = DequantizeLinear (q, a)",
    "convolved": "a = Unsqueeze (rows, c1) k = Unsqueeze (w, c1) y = Conv (a, k)",
    "stretched": "s = Constant <value_floats = [1.0, 2.0]> ()"
    ' y = Resize <mode = "cubic"> (rows, "", s)',
    "sampled_at_points": "s = Concat <axis = 0> (c1, c2, m1, c4) image = Reshape (z, s)"
    " t = Concat <axis = 0> (c1, m1, c2, c2) grid = Reshape (rows, t) y = GridSample (image, grid)",
    "sampled_images": "s = Concat <axis = 0> (m1, c1, c2, c2) a = Reshape (rows, s)"
    " y = GridSample (a, a)",
    "images": "s = Concat <axis = 0> (m1, c1, c2, c2) a = Reshape (rows, s)"
    " t = Concat <axis = 0> (n, c1, c4, c4) " + 'y = Resize (a, "", "", t)',
}
OF_AT_LEAST_ONE_ROW = {
    "mean": "y = ReduceMean (rows, c0)",
    "winner": "y = ArgMin <axis = 0, select_last_index = 1> (rows)",
    "last": "y = Gather (rows, m1)",
    "time_steps": f"{GATE} a = Unsqueeze (rows, c1) y = RNN {BOTH_WAYS} (a, r, r)",
    "last_state": f"{GATE} a = Unsqueeze (rows, c1) g = Concat <axis = 1> (r, r, r)"
    f" all, y = GRU {BOTH_WAYS} (a, g, g)",
    "batch_of_sequences": f"{BY_BATCH} g = Concat <axis = 1> (r, r, r, r) k = Min (at, c2)"
    f' ends = Cast <to = 6> (k) all, last, y = LSTM {BOTH_WAYS} (h, g, g, "", ends, h, h)',
}


def model_of(case):
    return parse(PRELUDE + case + "}")


def feeds_for(mask, unpicked=np.nan):
    mask = np.array(mask, bool)
    return {"x": np.where(mask[:, None], X, np.float32(unpicked)), "mask": mask, "z": X[::-1] * 2}


@on_each_target
@pytest.mark.parametrize("name", [*CASES, *OF_AT_LEAST_ONE_ROW])
def test_some_rows_all_and_none_need_no_host_step(target, name):
    model = model_of((CASES | OF_AT_LEAST_ONE_ROW)[name])
    program = pe.compile(model, target, tuning="off")
    for mask in SOME + [NONE] * (name in CASES):
        feeds = feeds_for(mask)
        assert_same(program.run(feeds), reference(model, feeds), note=str(mask))
    assert pe.dry_run(model, "cuda").host_steps == 0


@pytest.fixture
def spoilt_padding(monkeypatch):
    """Most padding repeats real rows, which would hide a maximum or an index that reads it."""
    convert = importer.convert

    def spoilt(b, x):
        if type(x) is not Counted:
            return x
        junk = {"f": np.nan, "i": 99}.get(x.data.dtype.kind, 1)
        return Counted(padding.filled(b, x, junk), x.extents)

    def spoiling(b, *arguments):
        result = convert(b, *arguments)
        return [spoilt(b, x) for x in result] if isinstance(result, list) else spoilt(b, result)

    monkeypatch.setattr(importer, "convert", spoiling)


@pytest.mark.usefixtures("spoilt_padding")
@pytest.mark.parametrize("name", [*CASES, *OF_AT_LEAST_ONE_ROW])
def test_no_result_depends_on_the_padding(name):
    model, feeds = model_of((CASES | OF_AT_LEAST_ONE_ROW)[name]), feeds_for(SOME[0])
    assert_same(pe.compile(model, tuning="off").run(feeds), reference(model, feeds))


@on_each_target
@pytest.mark.parametrize(
    "case",
    [
        "y = Gather (rows, c4)",
        "y, i = TopK <axis = 0> (rows, c4)",
        "y = Add (rows, z)",
        f"{GATE} a = Unsqueeze (rows, c1) ends = Cast <to = 6> (c4)"
        f' y = RNN {BOTH_WAYS} (a, r, r, "", ends)',
        "y = Concat <axis = 1> (rows, z)",
        "y = Squeeze (rows, c0)",
        "k = Sub (n, c4) y = ConstantOfShape (k)",
        "k = Sub (n, c4) y = Tile (v, k)",
        "s = Concat <axis = 0> (c2, c4) y = Reshape (rows, s)",
        "i = Transpose (found) y = ScatterND (rows, i, rows)",
    ],
)
def test_what_fits_the_capacity_but_not_the_count_is_an_error(target, case):
    with pytest.raises(pe.ModelError, match="out of range"):
        pe.compile(model_of(case), target, tuning="off").run(feeds_for(SOME[0]))


@on_each_target
@pytest.mark.parametrize("mask", [SOME[0], NONE])
def test_an_index_in_the_padding_is_no_error(target, mask):
    """Row 0 is not picked, and would give an index of -99."""
    model = model_of(
        "i = Mul (at, at) j = Min (i, c1) k = Sub (c1, j) l = Mul (k, far) y = Gather (z, l)"
    )
    feeds = feeds_for(mask)
    assert_same(pe.compile(model, target, tuning="off").run(feeds), reference(model, feeds))


@on_each_target
@pytest.mark.parametrize("mask", [SOME[0], NONE])
def test_the_16_bit_survey_sees_only_the_rows_that_count(target, mask):
    model = model_of("a = Gemm (rows, w) y = Gemm <transB = 1> (a, w)")

    def wide(feeds):
        instance = pe.compile(model, target, "fp16", tuning="off").load(feeds)
        assert_same(instance.outputs(), reference(model, feeds), tolerance=2e-2)
        return [values for values in instance.plan.kept_wide if "overflows" in values.reason]

    assert not wide(feeds_for(mask, unpicked=1e6))
    assert wide(feeds_for(SOME[1]) | {"x": np.abs(X) * 1e6})


@on_each_target
def test_fifty_runs_compile_once(target, monkeypatch):
    planned, plan_graph = [], specialise.plan_graph
    monkeypatch.setattr(specialise, "plan_graph", lambda *x: planned.append(x) or plan_graph(*x))
    model = model_of(CASES["dense"])
    program = pe.compile(model, target, tuning="off")
    for random in draws(50):
        feeds = feeds_for(random.random(6) < 0.5)
        assert_same(program.run(feeds), reference(model, feeds))
    assert len(planned) == 1


@on_each_target
@pytest.mark.parametrize(
    ("case", "step"),
    [
        ("y = EyeLike (rows)", "read the values that decide EyeLike"),
        (
            "e = Slice (z, c0, c0) k = Less (at, c0) i = Compress (at, k) y = Gather (e, i)",
            "read the values that decide Gather",
        ),
        ("u = Unique (rows) y = Concat <axis = 0> (u, v)", "read the values that decide Unique"),
        ("a = Unsqueeze (rows, c1) y = Sub (a, rows)", "read the values that decide Sub"),
    ],
)
def test_without_a_rule_or_room_the_host_reads_the_count(target, case, step, monkeypatch):
    monkeypatch.setattr(padding, "MAX_CAPACITY", 100)
    model = model_of(case)
    program = pe.compile(model, target, tuning="off")
    for feeds in map(feeds_for, SOME):
        assert_same(program.run(feeds), reference(model, feeds))
    assert next(x.description for x in program.load(feeds).plan.steps if x.on_host) == step


DETECTOR = parse("""g (float[1, 40, 4] boxes, float[1, 3, 40] scores, float[1, 2, 9, 9] image)
    => (float[?, 4] kept, float[?, 2, 2, 2] crops) <int64 most = {40}, float overlap = {0.4},
    float least = {0.5}, int64 s0 = {0}, int64 s2 = {2}> {
    chosen = NonMaxSuppression (boxes, scores, most, overlap, least)
    numbers = Gather <axis = 1> (chosen, s2)
    images = Gather <axis = 1> (chosen, s0)
    all = Gather (boxes, s0)
    kept = Gather (all, numbers)
    crops = RoiAlign <output_height = 2, output_width = 2> (image, kept, images)
}""")


@on_each_target
@pytest.mark.parametrize(
    ("size", "shift", "count"), [(4, 0, range(1, 120)), (4, -1, [0]), (0.001, 1, [120])]
)
def test_a_detector_with_some_detections_none_and_a_full_capacity(target, size, shift, count):
    (random,) = draws(1)
    corners = random.uniform(0, 6, (1, 40, 2)).astype(np.float32)
    feeds = {
        "boxes": np.concatenate([corners, corners + size], 2),
        "scores": random.random((1, 3, 40), np.float32) + shift,
        "image": normal(random, 1, 2, 9, 9),
    }
    outputs = pe.compile(DETECTOR, target, tuning="off").run(feeds)
    assert len(outputs["kept"]) in count
    assert_same(outputs, reference(DETECTOR, feeds))
    assert pe.dry_run(DETECTOR, "cuda").host_steps == 0


def test_an_instance_keeps_its_later_stages_however_many_other_shapes_run(monkeypatch):
    monkeypatch.setattr(specialise, "MAX_ROUTES", 1)
    model, feeds = model_of("y = EyeLike (rows)"), feeds_for(SOME[0])
    program = pe.compile(model, tuning="off")
    timed = program.load(feeds)
    program.run(feeds_for(SOME[1]))
    monkeypatch.setattr(specialise, "plan_graph", lambda *_: pytest.fail("it compiled again"))
    timed.launch()
    assert_same(timed.outputs(), reference(model, feeds))
