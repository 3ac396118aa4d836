"""The versioned formats, where measuring, judging and publishing meet (docs/formats.md).

Measuring fills a `Run`. The judge turns runs into a `Report`, which keeps them, so that it can be
judged again. Stored files are read for ever: add optional fields, never rename or remove one.
"""

from perfgate.records.accuracy import AccuracyCheck, Doubt, HalfFloat, OutputError, Quantisation
from perfgate.records.budgets import Budget, Budgeted, BudgetResult, BudgetStatus
from perfgate.records.case import (
    CaseRun,
    HostStep,
    InputShape,
    InterfaceChange,
    ModelOrigin,
    Observation,
    Pair,
    Plan,
    Role,
    SideRun,
    StoredLatency,
)
from perfgate.records.causes import Fault, FaultSearch, Lead, Slowdown, StepChange, Suspect
from perfgate.records.codec import NewerFormatError, from_json, to_json
from perfgate.records.costs import Cost, CostChange, CostLimit, CostStatus, Soak, Usage
from perfgate.records.failure import Failure, Trouble
from perfgate.records.fields import MAX_LATENCY_MS, MIN_LATENCY_MS
from perfgate.records.metrics import (
    MetricPairing,
    MetricResult,
    MetricRule,
    MetricStatus,
    MetricValue,
)
from perfgate.records.report import (
    Acceptance,
    Accuracy,
    AccuracyStatus,
    CaseResult,
    Crashes,
    Overall,
    Pin,
    Regression,
    Report,
    RunnerResult,
    Speed,
    SpeedStatus,
    Standing,
    Verdict,
)
from perfgate.records.rules import Comparison, OutputRule, Rules
from perfgate.records.run import (
    BaselineMode,
    Environment,
    LastSweep,
    Library,
    Revision,
    Run,
    RunKind,
    RunState,
    Shard,
)
from perfgate.records.sweep import Finding, FindingKind, SweepState
