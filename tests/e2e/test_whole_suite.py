"""A check of a change that costs every model a little."""

import json

import pytest

from tests.e2e.project import prints, shell


def start(project, head, **top_level):
    project.zoo(*(shell(f"m{n}", f"n={n}; . ./time.sh") for n in range(5)), **top_level)
    project.write("time.sh", prints(100))
    project.branch()
    project.write("time.sh", head)


@pytest.mark.parametrize(
    ("keys", "gate"), [({}, ("fail", 1)), ({"suite_threshold": "99%"}, ("pass", 0))]
)
def test_it_is_red_unless_the_base_allows_it(project, keys, gate):
    start(project, prints(102), **keys)

    checked = project.check()

    assert (checked.gate, set(checked.speeds.values())) == (gate, {"unchanged"})
    for text in (checked.stdout, checked.markdown):
        assert "Overall 2.0% slower (±0.2%) across 5 cases." in text
        assert "slower, within 3%" in text


def test_pairs_go_on_while_only_the_suite_is_in_doubt(project, tmp_path):
    """Each model's times take turns at 0.9, 1.3 and 1.7% more, which three pairs do not prove."""
    turn = f"echo >> {tmp_path}/$n; turn=$(wc -l < {tmp_path}/$n)"
    start(project, f"{turn}; ms=$((1009 + turn % 3 * 4)); " + prints("'${ms}e-1'"))

    checked = project.check()

    assert checked.gate == ("fail", 1)
    assert {checked.row(f"m{n}")["speed"]["pairs"] for n in range(5)} == {5}


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ((51, 30.6, 20.4), "100% of the loss is spread over all steps"),
        ((50, 30, 20), "100% of the loss lies between the steps"),
        ((50, 32, 20), "a slower step: `b`"),
    ],
)
def test_its_cause_is_sought_in_three_models_and_told_once(project, steps, cause):
    def timed(latency_ms, *steps_ms):
        times = {"latency_ms": latency_ms, "steps": dict(zip("abc", steps_ms, strict=True))}
        project.write("times.json", json.dumps(times))

    project.zoo(*(shell(f"m{n}", "cat times.json") for n in range(5)))
    timed(100, 50, 30, 20)
    project.branch()
    timed(102, *steps)

    checked = project.check()

    assert sum(bool(checked.row(f"m{n}")["speed"]["cause"]) for n in range(5)) == 3
    assert (checked.markdown.count("**Why "), checked.markdown.count(cause)) == (1, 1)
    assert "Why the suite is slower" in checked.stdout
