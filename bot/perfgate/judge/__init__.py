"""From measurements to a verdict. Everything here is pure: no file, device or clock."""

from perfgate.judge.acceptance import accept, covered_rows, regressions
from perfgate.judge.accuracy import judge_accuracy
from perfgate.judge.condense import condense
from perfgate.judge.drift import is_steady, wants_drift_observation, wants_steadier_rate
from perfgate.judge.limits import violations
from perfgate.judge.outputs import compare_outputs
from perfgate.judge.rules import governing_rules, rules_of
from perfgate.judge.sequential import latency_ms
from perfgate.judge.speed import (
    head_observations,
    head_rate,
    incomparability,
    wants_another_observation,
    wants_another_pair,
)
from perfgate.judge.sweeps import SweepChanges, sweep_changes
from perfgate.judge.verdict import judge_runs
