import math
from dataclasses import replace

from benchmarks.cliffs.report import losses, meets_targets, tables
from benchmarks.cliffs.results import Peer, Result, StepResult

PRODUCT = StepResult("matmul", "cuBLASLt", ms=1.0, floor_ms=0.7)
SLOW = StepResult("gather", "generated", ms=0.1, floor_ms=0.01)
GOOD = Result("a card", 1.0, 1e-3, [PRODUCT, SLOW], Peer("torch.compile", 2.0, 1e-3))


def test_a_small_slow_step_is_a_cliff_once_it_is_repeated():
    repeated = replace(GOOD, steps=[PRODUCT, *[SLOW] * 5])

    assert meets_targets({"good": GOOD})
    assert not meets_targets({"good": GOOD, "repeated": repeated})
    worst = losses({"good": GOOD, "repeated": repeated})[0]
    assert (worst.case, worst.count, worst.is_cliff) == ("repeated", 5, True)


def test_one_low_ratio_misses_the_targets():
    low = replace(GOOD, peer=Peer("eager", 1.1, 1e-3))

    assert not meets_targets({"low": low} | dict.fromkeys("abcdefgh", GOOD))
    assert "1.10 x eager" in tables({"low": low}, {"low": "speech"})


def test_a_result_of_nan_is_kept_and_misses_the_targets(tmp_path):
    replace(GOOD, error=math.nan).save(tmp_path / "wrong.json")

    assert not meets_targets({"good": GOOD, "wrong": Result.load(tmp_path / "wrong.json")})
