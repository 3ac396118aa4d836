"""`perfgate bench`: one model's rate, and where its time goes."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfgate.cli import options
from perfgate.cli.cache import using_caches
from perfgate.cli.terminal import show
from perfgate.text import format_names, format_table

if TYPE_CHECKING:
    from perfgate.backends.plans import TimedStep
    from perfgate.jobs.bench import Timing

# These steps are limited by arithmetic, and the others by memory.
_ARITHMETIC_KINDS = ("attention", "conv", "matmul")


@using_caches()
def bench(
    model: options.ModelArgument,
    profile: Annotated[
        bool, typer.Option("--profile", help="Time each step, and write a trace for Perfetto.")
    ] = False,
    precision: options.PrecisionOption = None,
    batch: options.BatchOption = None,
    input_dims: options.InputDimOption = None,
    exhaustive_tune: options.ExhaustiveTuneOption = False,
    target: options.TargetOption = options.TargetChoice.AUTO,
    zoo: options.ZooOption = options.DEFAULT_ZOO,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where --profile writes trace.json.")
    ] = options.DEFAULT_OUT,
) -> None:
    """Measure one model's rate, on each backend that the zoo lists it on."""
    from perfgate.backends.trace import TRACE_START, format_trace
    from perfgate.cli.one_model import choose_case, open_model
    from perfgate.files import make_ignored_dir, refuse_to_replace, write_atomically
    from perfgate.jobs.bench import profile_case, time_cases
    from perfgate.zoo import other_backends

    trace = out / "trace.json"
    if profile:
        options.check_out(out)
        refuse_to_replace(trace, TRACE_START, "--out")
    case = choose_case(
        model,
        zoo,
        precision=precision,
        batch=batch,
        input_dims=input_dims,
        exhaustive_tune=exhaustive_tune,
        wants_engine=profile,
    )
    others = [
        choose_case(
            each,
            zoo,
            precision=case.precision,
            batch=case.batch,
            input_dims=input_dims,
            exhaustive_tune=False,
        )
        for each in (other_backends(case, zoo) if model == case.entry.name else ())
    ]
    with open_model([case, *others], zoo, target) as tree:
        steps = profile_case(tree, case) if profile else []
        timings = time_cases(tree, [case, *others])
    blocks = [
        f"{each.case.id} on {tree.device(each.case)}\n{_format_timing(each)}" for each in timings
    ]
    show("\n\n".join([*blocks, _format_ratios(timings)] if others else blocks))
    if profile:
        show(f"\n{_format_profile(steps)}")
        make_ignored_dir(out)
        write_atomically(trace, format_trace(case.id, steps))
        show(f"\nTrace for Perfetto: {trace}")


def _format_timing(timing: "Timing") -> str:
    from perfgate.render.figures import rate

    rates, (low_ms, high_ms) = timing.instance_rates, timing.usual_span_ms
    spread = f"{rate(min(rates))} to {rate(max(rates))} over {len(rates)} instances"
    span = f"{low_ms:.4g} to {high_ms:.4g} ms"
    lines = [
        f"Rate: {rate(timing.rate)} inferences/s ({spread})",
        f"Time: {timing.typical_ms:.4g} ms a run (80% of bursts in {span})",
    ]
    if timing.side.compile_s is not None:
        lines.append(f"Load: {timing.side.compile_s:.2f} s, compiling and tuning included")
    return "\n".join(lines)


def _format_ratios(timings: Sequence["Timing"]) -> str:
    from perfgate.render.figures import rate

    rows = [
        (
            each.case.id,
            each.side.runtime or each.side.backend,
            rate(each.rate),
            f"{each.rate / timings[0].rate:.2f}",
        )
        for each in timings
    ]
    return format_table([("Case", "Backend", "Rate", "Ratio"), *rows], "<<>>")


def _format_profile(steps: Sequence["TimedStep"]) -> str:
    total_ms = sum(timed.ms for timed in steps)
    rows = [
        (
            str(number),
            f"{timed.ms:.4f}",
            f"{timed.ms / total_ms:.1%}" if total_ms else "-",
            *_floor(timed.floor_ms, timed.ms),
            _throughput(timed),
            timed.step.label,
            format_names(timed.step.nodes),
        )
        for number, timed in enumerate(steps, 1)
    ]
    heading = ("#", "ms", "Share", "Floor", "Reached", "Throughput", "Step", "ONNX nodes")
    floors = _floor(sum(timed.floor_ms or 0 for timed in steps), total_ms)
    total = ("", f"{total_ms:.4f}", "", *floors, "", "all steps, each timed alone", "")
    return format_table([heading, *rows, total], ">>>>>><<")


def _floor(floor_ms: float | None, ms: float) -> tuple[str, str]:
    return (f"{floor_ms:.4f}", f"{floor_ms / ms:.0%}") if floor_ms and ms > 0 else ("-", "-")


def _throughput(timed: "TimedStep") -> str:
    if timed.ms <= 0 or not (timed.step.flops or timed.step.bytes_moved):
        return "-"
    if timed.step.kind in _ARITHMETIC_KINDS:
        return f"{timed.step.flops / timed.ms / 1e6:,.1f} GFLOP/s"
    return f"{timed.step.bytes_moved / timed.ms / 1e6:,.1f} GB/s"
