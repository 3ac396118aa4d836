"""The harness of the escapes benchmark, on a toy repository and a scripted gate."""

import json
import sys
from collections import Counter

import numpy as np
import pytest

from benchmarks.escapes import __main__ as escapes
from benchmarks.escapes.change import Deserves, Repository, harmless, red, review
from benchmarks.escapes.edits import README, append, overriding, replace, write
from benchmarks.escapes.kinds import CHANGES
from benchmarks.escapes.proof import Observation, compare
from benchmarks.escapes.results import Result, measures
from benchmarks.escapes.symptoms import CLOSE, CONSTANT, NOT_FINITE, SAME, WRONG, crashes

APP = """\
def call(feeds):
    sum(range(200_000))
    return {"y": feeds["x"] * 2}


def load():
    return call
"""

# It gives the verdict that the repository's file `verdict` holds, and logs each call.
GATE = f"""\
#!{sys.executable}
import json, pathlib, sys
with open(sys.argv[0] + ".calls", "a") as calls:
    print(*sys.argv[1:4], *sys.argv[6:], file=calls)
verdict, accuracy = pathlib.Path("verdict").read_text().split()
out = pathlib.Path(sys.argv[sys.argv.index("--out") + 1])
out.mkdir(parents=True)
row = dict(speed=dict(status="unchanged"), accuracy=dict(status=accuracy))
(out / "report.json").write_text(json.dumps(dict(verdict=verdict, cases=[row])))
sys.exit(verdict == "fail")
"""

TOY = Repository(
    kind="toy",
    name="doubler",
    files=[write("app.py", APP), write("verdict", "pass pass")],
    feeds=lambda: [{"x": np.arange(4.0) + shift} for shift in range(2)],
    timed_calls=2,
)
TRIPLES = replace("app.py", "* 2}", "* 3}")
CAUGHT = red("caught", TOY, WRONG, TRIPLES, write("verdict", "fail fail"))
ESCAPED = review("escaped", TOY, WRONG, TRIPLES)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Gives the exit code, and the arguments of each check so far."""
    write("gate", GATE)(tmp_path)
    calls = tmp_path / "gate.calls"
    calls.touch()
    monkeypatch.setattr(escapes, "CACHE", tmp_path / "cache")

    def run(changes, *options):
        monkeypatch.setattr(escapes, "CHANGES", changes)
        paths = ["--perfgate", str(tmp_path / "gate"), "--out", str(tmp_path / "out")]
        code = escapes.main(["--only", "toy/*", "--jobs", "1", *paths, *options])
        return code, calls.read_text().splitlines()

    return run


def test_the_catalogue_has_enough_of_each_sort():
    assert len({change.id for change in CHANGES}) == len(CHANGES)
    counts = Counter(change.deserves is Deserves.GREEN for change in CHANGES)
    assert counts[False] >= 120
    assert counts[True] >= 60
    for kind in ("models", "engine", "program", "upgrade", "module"):
        deserved = {change.deserves for change in CHANGES if change.repository.kind == kind}
        assert deserved >= {Deserves.RED, Deserves.GREEN}


def test_a_miss_is_listed_with_its_folder_and_exits_with_1(run, tmp_path, capsys):
    assert run([CAUGHT, ESCAPED]) == (1, ["check --target cpu"] * 2)
    printed = capsys.readouterr().out
    assert '| Faults that get "OK to merge" | 1 of 2 | 0 | MISSED |' in printed
    assert str(tmp_path / "out/toy/escaped") in printed
    assert "toy/caught" not in printed
    assert (
        '+    return {"y": feeds["x"] * 3}'
        in (tmp_path / "out/toy/escaped/change.diff").read_text()
    )


def test_resuming_checks_only_what_has_no_result_and_counts_the_rest(run, tmp_path):
    assert run([ESCAPED])[0] == 1
    code, calls = run([ESCAPED, CAUGHT], "--resume")
    assert (code, len(calls)) == (1, 2)
    lines = (tmp_path / "out/results.jsonl").read_text().splitlines()
    assert [json.loads(line)["verdict"] for line in lines] == ["pass", "fail"]


def test_quick_keeps_an_untimed_verdict_only_if_the_outputs_earned_it(run):
    undecided = review("undecided", TOY, WRONG, TRIPLES, write("verdict", "review pass"))
    untimed, default = "check --target cpu --budget 0", "check --target cpu"
    assert run([CAUGHT, undecided], "--quick") == (0, [untimed, untimed, default])


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (red("stale", TOY, WRONG, replace("app.py", "* 5", "* 3")), "holds '* 5' 0 times"),
        (red("idle", TOY, WRONG, README), "should show wrong outputs"),
        (red("lost", TOY, crashes("boom"), append("app.py", overriding("gone", "", "1"))), "boom"),
        (harmless("harmful", TOY, TRIPLES), "should show the same outputs"),
        (red("broken", TOY, WRONG, TRIPLES, write("verdict", "")), "exited with 1"),
    ],
)
def test_a_change_that_cannot_be_planted_proved_or_checked_is_an_error(run, capsys, change, said):
    assert run([change])[0] == 2
    (error,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith("ERROR")]
    assert said in error


@pytest.mark.parametrize(
    ("spoil", "shown"),
    [
        (lambda y: y, {SAME, CLOSE}),
        (lambda y: np.where(y < -1e8, -3e38, y), {SAME, CLOSE}),
        (lambda y: y + 0.01, {CLOSE}),
        (lambda y: y + 1, {WRONG}),
        (lambda y: y[:, 1:], {WRONG}),
        (lambda y: y * np.nan, {WRONG, NOT_FINITE}),
        (np.zeros_like, {WRONG, CONSTANT}),
    ],
)
def test_neither_a_mask_nor_an_offset_dilutes_a_proof(spoil, shown):
    logits = np.random.default_rng(0).normal(-100, 1, (4, 2, 50))
    logits[..., 0] = -1e9
    base = Observation([{"y": y} for y in logits], 1, 1, 1, 1)
    found = compare(base, Observation([{"y": spoil(y)} for y in logits], 1, 1, 1, 1))
    assert {
        each for each in (SAME, CLOSE, WRONG, NOT_FINITE, CONSTANT) if each.shows(found)
    } == shown


@pytest.mark.parametrize(
    ("deserves", "verdict", "moved", "met"),
    [
        ("red", "fail", True, [True, True, True, True]),
        ("red", "review", True, [True, False, True, True]),
        ("red", "pass", True, [False, False, True, True]),
        ("review", "review", True, [True, True, True, True]),
        ("review", "pass", True, [False, True, True, True]),
        ("green", "fail", True, [True, True, False, True]),
        ("green", "review", True, [True, True, True, True]),
        ("green", "review", False, [True, True, True, False]),
    ],
)
def test_each_verdict_counts_against_its_own_target(deserves, verdict, moved, met):
    rest = {"id": "a", "reason": "", "seconds": 1, "trees": "", "perfgate": "", "is_untimed": False}
    result = Result(deserves=deserves, verdict=verdict, moved=moved, **rest)
    assert [measure.is_met for measure in measures([result])] == met
    assert result.is_miss != all(met)
