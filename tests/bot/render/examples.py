"""The reports behind the golden files, and the real ones in reports/examples."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from perfgate.judge import judge_runs
from perfgate.records import (
    AccuracyCheck,
    BaselineMode,
    Environment,
    Failure,
    HostStep,
    Plan,
    Report,
    RunKind,
    RunState,
    StoredLatency,
    from_json,
)
from perfgate.render import render_markdown, render_summary
from tests.bot.runs import (
    MACHINE,
    NOON,
    RULES,
    acceptance_of,
    case,
    checked,
    observed,
    pairs,
    run,
    side,
)

GOLDEN = Path(__file__).parents[2] / "golden" / "reports"
REAL = sorted((Path(__file__).parents[3] / "reports" / "examples").iterdir())
PINNED = StoredLatency(commit="01d0" * 10, measured_at=NOON - timedelta(days=40), latency_ms=1.0)
AFFINITY_LOG = "".join(
    f"\x1b[1;31m12:00:00.{index:03} [E:onnxruntime] pthread_setaffinity_np failed for thread "
    f"{4000 + index}, index: {index}\x1b[m\n"
    for index in range(64)
)


def broken_reference(model):
    cause = f"Fail: cannot load /models/{model}.onnx: type tensor(float16) does not match"
    failure = Failure(cause=cause, log=f"{AFFINITY_LOG}{cause}\n")
    return case(model, head=side(accuracy=(AccuracyCheck(reference_failure=failure),)))


def clean():
    detector = side(plan=Plan(steps=9, host_steps=(HostStep(description="NMS", nodes=("nms",)),)))
    cases = case("resnet50", batch=64), case("bert", 0.12), case("yolo", head=detector)
    return judge_runs([run(*cases, suite="pr", duration_s=42)])


def red():
    crash = Failure(cause="the worker was killed by SIGSEGV", log="loading lstm\ncompiling step 7")
    ungated = side(rules=replace(RULES, gate=False))
    cases = (
        case("resnet50", batch=64, precision="fp16"),
        case("minilm", -0.06, batch=32, head=side(rules=replace(RULES, threshold=0.1))),
        case("bert", head=side(accuracy=checked(0.031))),
        case("lstm", head=side(failure=crash)),
        case("vgg", head=None),
        case("gpt2", pairs=pairs(-0.02, count=40, noise=0.2)),
        case("vit", base=None, head=side(observations=observed(4, 4, 4))),
        case("trial", -0.5, base=ungated, head=ungated),
    )
    machine = replace(MACHINE, clocks_mhz=(1425, 1980), throttling=("power cap",))
    return judge_runs([run(*cases, environment=machine)])


def unchecked():
    return judge_runs([run(*map(broken_reference, ("bert", "minilm", "roberta")))])


def runners():
    slow = run(case("bert", -0.08), case("lstm"))
    fine = run(
        case("bert"),
        case("lstm"),
        runner="EPYC 7763",
        target="cpu",
        environment=Environment(device="AMD EPYC 7763"),
    )
    failure = Failure(cause="the driver does not answer", log="NVML: version mismatch")
    broken = run(
        runner="NVIDIA L4",
        state=RunState.RUNNER_BROKEN,
        failure=failure,
        environment=Environment(device="NVIDIA L4"),
    )
    return judge_runs([slow, fine, broken])


def accepted():
    slower = case("bert", -0.08)
    return judge_runs([run(slower)], acceptances=[acceptance_of(slower)])


def screened():
    within = case(pairs=(), head=side(observations=observed(1, 1.01, 1.02)), stored=PINNED)
    return judge_runs([run(within, baseline=BaselineMode.STORED)])


def sweep():
    cases = case("bert", -0.096, stored=PINNED), case("lstm", stored=PINNED)
    return judge_runs([run(*cases, kind=RunKind.SWEEP, base=None)])


def stored_in(folder):
    return from_json(Report, (folder / "report.json").read_bytes(), folder.name)


EXAMPLES = (clean, red, unchecked, runners, accepted, screened, sweep)

if __name__ == "__main__":
    for make in EXAMPLES:
        (GOLDEN / f"{make.__name__}.md").write_text(render_markdown(make()), encoding="utf-8")
    (GOLDEN / "red.txt").write_text(render_summary(red()) + "\n", encoding="utf-8")
    for folder in REAL:
        (folder / "report.md").write_text(render_markdown(stored_in(folder)), encoding="utf-8")
