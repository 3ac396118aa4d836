"""ONNX Runtime's session options, as a zoo writes them."""

import onnxruntime
import pytest

from perfgate.backends.worker.session_options import configure
from tests.e2e.models import dense

LEVELS = onnxruntime.GraphOptimizationLevel


@pytest.mark.parametrize(
    ("word", "level"),
    [
        ("basic", LEVELS.ORT_ENABLE_BASIC),
        ("ORT_ENABLE_EXTENDED", LEVELS.ORT_ENABLE_EXTENDED),
        ("GraphOptimizationLevel.ORT_DISABLE_ALL", LEVELS.ORT_DISABLE_ALL),
        ("disable_all", LEVELS.ORT_DISABLE_ALL),
    ],
)
def test_options_and_entries_reach_the_settings(word, level):
    settings = onnxruntime.SessionOptions()
    options = {
        "graph_optimization_level": word,
        "execution_mode": "parallel",
        "inter_op_num_threads": "2",
    }

    configure(settings, options | {"enable_mem_pattern": False}, {"a.b": True, "c": 0})

    assert (settings.graph_optimization_level, settings.enable_mem_pattern) == (level, False)
    assert settings.execution_mode == onnxruntime.ExecutionMode.ORT_PARALLEL
    assert settings.inter_op_num_threads == 2
    assert list(map(settings.get_session_config_entry, ("a.b", "c"))) == ["1", "0"]


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"graph_optimization_level": "most"}, "write disable_all, basic"),
        ({"intra_op_num_threads": 4}, "`threads`"),
        ({"enable_mem_pattern": "no"}, "true or false"),
        ({"enable_mem_patern": True}, "choose from"),
    ],
)
def test_a_wrong_option_is_refused_with_the_fix(options, fix):
    with pytest.raises(ValueError, match=fix):
        configure(onnxruntime.SessionOptions(), options, {})


def test_the_measured_session_gets_them(folder):
    folder.write("m.onnx", dense())
    options = {"config_entries": {"session.load_model_format": "ORT"}}
    folder.zoo({"name": "m", "source": "m.onnx", "backend": "onnxruntime", "options": options})

    outcome = folder.perfgate("verify", "m", "--target", "cpu")

    assert outcome.code == 2 and "ORT model" in outcome.stderr
