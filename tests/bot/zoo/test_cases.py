"""Case ids, the choice of cases, and the one case of `verify`, `bench` and `compile`."""

import pytest

from perfgate.errors import UsageError
from perfgate.zoo import (
    Precision,
    check_selection,
    fetch_model,
    find_case,
    input_shapes,
    parse_input_dim,
    select_cases,
)
from tests.bot.zoo.samples import save_adder, zoo_of

ZOO = """
default_suite: quick
models:
  - {name: small, source: a.onnx, suites: [quick, pr], precision: [fp32, fp16]}
  - {name: large, source: b.onnx, suites: pr, batch: 8, precision: fp16}
  - {name: large, source: b.onnx, batch: 2, threshold: 9%}
  - {name: "a[1]|*", source: c.onnx}
"""


def ids(*selection):
    return [case.id for case in select_cases(zoo_of(ZOO), *selection)]


def test_only_dimensions_given_as_lists_enter_the_id():
    zoo = zoo_of("models: [{name: m, source: a, dims: {seq: [64, 128], width: 3, past: [0]}}]")
    cases = select_cases(zoo)
    assert [case.id for case in cases] == ["m-b1-fp32-seq64-past0", "m-b1-fp32-seq128-past0"]
    assert cases[1].dims == {"seq": 128, "width": 3, "past": 0}


def test_a_suite_selects_its_models_and_the_default_needs_no_name():
    assert ids() == ["small-b1-fp32", "small-b1-fp16"]
    assert ids("pr") == ["small-b1-fp32", "small-b1-fp16", "large-b8-fp16"]


def test_patterns_match_names_or_ids_and_keep_the_zoos_order():
    assert ids("pr", ["large", "*-fp32", "l*"]) == ["small-b1-fp32", "large-b8-fp16"]


def test_a_pattern_leaves_the_default_suite_only_if_nothing_there_matches():
    assert ids(None, ["*-fp16"]) == ["small-b1-fp16"]
    assert ids(None, ["large"]) == ["large-b8-fp16", "large-b2-fp32"]
    assert ids("quick", ["large"]) == []


def test_a_name_that_looks_like_a_pattern_selects_itself():
    assert ids(None, ["a[1]|*"]) == ["a[1]|*-b1-fp32"]


def test_a_selection_is_refused_only_if_no_side_has_it():
    zoos = [zoo_of("models:"), zoo_of(ZOO)]
    check_selection(zoos, "pr", ["large"])
    with pytest.raises(UsageError, match="no suite 'quik'; did you mean 'quick'"):
        check_selection(zoos, "quik")
    with pytest.raises(UsageError, match="matches 'lage'; did you mean 'large'"):
        check_selection(zoos, None, ["small", "lage"])


@pytest.fixture
def zoo_path(tmp_path):
    (tmp_path / "models.yaml").write_text(ZOO)
    return tmp_path / "models.yaml"


def test_a_zoo_name_gives_the_case_that_fits_the_options_best(zoo_path):
    assert find_case("large", zoo_path).id == "large-b8-fp16"
    assert find_case("large", zoo_path, batch=2).entry.threshold == 0.09
    assert find_case("large", zoo_path, batch=3, precision=Precision.BF16).id == "large-b3-bf16"
    assert find_case("small-b1-fp16", zoo_path).precision is Precision.FP16


def test_a_path_needs_no_zoo_and_takes_its_batch_from_the_shapes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_adder(tmp_path / "my model.onnx")
    root = tmp_path / "elsewhere"
    case = find_case("my model.onnx", root / "models.yaml", shapes={"x": (4, 512)})
    assert case.id == "my model-b4-fp32"
    assert input_shapes(case, fetch_model(case.entry, root), root) == {"x": (4, 512)}


@pytest.mark.parametrize(
    ("model", "fix"),
    [("smal", "mean 'small'"), ("a.onnx", "check the path"), ("hf://a/b/c.onnx", "`source`")],
)
def test_an_unknown_model_gets_the_fix_for_a_name_or_a_path(zoo_path, model, fix):
    with pytest.raises(UsageError, match=fix):
        find_case(model, zoo_path)


def test_an_input_dim_may_have_colons_in_its_name():
    assert parse_input_dim("serving:ids:0:1, 128") == ("serving:ids:0", (1, 128))


@pytest.mark.parametrize("text", ["ids", "1,128", "ids:1x128", "ids:-1,8", "ids:1,"])
def test_a_bad_input_dim_shows_the_form(text):
    with pytest.raises(UsageError, match="NAME:D0,D1"):
        parse_input_dim(text)
