"""The built-in metrics against scikit-learn and SciPy, their intervals, and their limits."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.metrics import top_k_accuracy_score
from sklearn.neighbors import NearestNeighbors

from perfgate.judge import judge_runs, rules_of, scoring
from perfgate.judge.scoring import Scores, metric_value, pair_scores, score_rows
from perfgate.records import MetricRule, MetricValue, OutputError, RunKind, StoredLatency
from perfgate.render import render_markdown
from perfgate.zoo import Entry
from perfgate.zoo.cases import expand_cases
from perfgate.zoo.metrics import Metric
from tests.bot.runs import BASE, NOON, RULES, acceptance_of, case, run, side

RANDOM = np.random.default_rng(0)
ACCURACY = Metric(kind="accuracy")
RULE = MetricRule(name="top1", max_drop=0.01)


def test_top_k_is_scikit_learns_and_nan_is_never_right():
    scores, labels = RANDOM.standard_normal((300, 10)), RANDOM.integers(10, size=300)
    metric = Metric(kind="top-k", k=3)

    assert score_rows(metric, scores, labels, {}).mean == top_k_accuracy_score(labels, scores, k=3)
    assert score_rows(metric, scores[..., None, None], labels[:, None], {}).counts.sum() == 300
    assert score_rows(metric, scores * np.nan, labels, {}).mean == 0
    with pytest.raises(ValueError, match="numbers from 0 to 9"):
        score_rows(metric, scores, labels + 1, {})


def test_perplexity_predicts_the_next_real_token():
    logits, ids = RANDOM.standard_normal((2, 5, 7)), RANDOM.integers(7, size=(2, 5))
    mask, metric = np.array([[1, 1, 1, 0, 0], [0, 1, 1, 1, 1]]), Metric(kind="perplexity")
    places = [(0, 0), (0, 1), (1, 1), (1, 2), (1, 3)]
    losses = [-log_softmax(logits[row, at])[ids[row, at + 1]] for row, at in places]

    scores = score_rows(metric, logits, ids, {"attention_mask": mask})

    assert metric_value(metric, scores) == pytest.approx(np.exp(np.mean(losses)))


def test_recall_is_that_of_scikit_learns_neighbours(monkeypatch):
    monkeypatch.setattr(scoring, "_ROWS_AT_ONCE", 64)
    labels, metric = np.arange(200) // 4, Metric(kind="recall", k=3)
    vectors = RANDOM.standard_normal((50, 8))[labels] + RANDOM.standard_normal((200, 8))
    _, nearest = NearestNeighbors(n_neighbors=3, metric="cosine").fit(vectors).kneighbors()

    scores = scoring.score_retrieval(metric, scoring.embed_rows(metric, vectors, {}), labels)

    assert scores.mean == (labels[nearest] == labels[:, None]).any(axis=1).mean()


@pytest.mark.parametrize(("rows", "lost", "won"), [(100, 0.01, 0), (2000, 0.03, 0.02)])
def test_the_paired_interval_covers_the_true_change(rows, lost, won):
    covered = 0
    for draws in RANDOM.random((1000, rows)):
        base, head = (Scores(1.0 * x, np.ones(rows)) for x in (draws < 1 - won, draws > lost))
        low, high = pair_scores("top1", ACCURACY, base, head).interval
        covered += low <= won - lost <= high
    assert covered >= 930


def measured(base, head, rule=RULE, **fields):
    sides = {
        role: side(
            rules=replace(RULES, metrics=(rule,)),
            model_sha256=role,
            metrics=(
                MetricValue(name="top1", value=value, rows=200, problem=None if value else "no"),
            ),
        )
        for role, value in (("base", base), ("head", head))
    }
    return case(**sides, output_changes=(OutputError(name="y", l2=0.5, worst=0.5),), **fields)


@pytest.mark.parametrize(
    ("base", "head", "limits", "verdict"),
    [
        (0.8, 0.792, {}, "pass"),
        (0.8, 0.791, {}, "fail"),
        (0.8, 0.9, {}, "pass"),
        (0.8, 0.9, {"lower_is_better": True}, "fail"),
        (0.8, 0.8, {"min": 0.81}, "fail"),
        (0.8, 0.8, {"max": 0.79}, "fail"),
        (0.8, None, {}, "fail"),
        (None, 0.8, {}, "review"),
        (None, None, {}, "review"),
    ],
)
def test_a_metric_decides_a_changed_model(base, head, limits, verdict):
    assert judge_runs([run(measured(base, head, replace(RULE, **limits)))]).verdict == verdict


def test_a_metric_that_the_change_brings_cannot_vouch_for_it():
    assert judge_runs([run(replace(measured(0.8, 0.8), base=side()))]).verdict == "review"


def test_an_accepted_drop_covers_no_larger_one():
    accepted = [acceptance_of(measured(0.8, 0.7))]
    verdicts = [
        judge_runs([run(measured(0.8, x))], acceptances=accepted).verdict for x in (0.7, 0.69, None)
    ]

    assert verdicts == ["review", "fail", "fail"]


def test_a_sweep_holds_a_metric_to_its_pin():
    pinned = (MetricValue(name="top1", value=0.8),)
    pin = StoredLatency(commit=BASE, measured_at=NOON, latency_ms=1, metrics=pinned)
    swept = replace(measured(None, 0.78, stored=pin), base=None, pairs=(), output_changes=())

    (row,) = judge_runs([run(swept, kind=RunKind.SWEEP)]).cases

    assert row.accuracy.reason == "top1 went from 0.8 to 0.78, which is over 1% worse"


@pytest.mark.parametrize(("rows", "is_too_small"), [(50, True), (5000, False)])
def test_the_report_says_when_the_dataset_is_too_small_for_the_limit(rows, is_too_small):
    same = Scores(np.arange(rows) % 5 > 0.0, np.ones(rows))
    pairing = pair_scores("top1", ACCURACY, replace(same, sums=1.0 * same.sums), same)
    report = judge_runs([run(measured(0.8, 0.8, metric_pairings=(pairing,)))])

    assert ("cannot tell the limit on top1" in render_markdown(report)) == is_too_small


@pytest.mark.parametrize(("limits", "drop"), [({"max": 0.99}, 0.01), ({"min": 0.5}, None)])
def test_only_a_limit_on_the_bad_side_replaces_the_default_drop(limits, drop):
    metric = {"kind": "accuracy", "output": "y", "labels": "label", **limits}
    entry = Entry(name="m", source="m.onnx", dataset="rows.npz", metrics={"top1": metric})

    (rule,) = rules_of(expand_cases(entry)[0]).metrics

    assert rule.max_drop == drop
