"""`perfgate verify`: one model's outputs against ONNX Runtime's.

It also takes the flags of MIGraphX's accuracy_checker.py, so that it can stand in for that script.
"""

import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from perfgate.cli import options
from perfgate.cli.cache import using_caches
from perfgate.errors import UsageError


class VerifyTarget(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"
    GPU = "gpu"
    REF = "ref"


_OUR_TARGETS = {VerifyTarget.GPU: VerifyTarget.CUDA, VerifyTarget.REF: VerifyTarget.CPU}


def _flag(name: str, meaning: str) -> Any:
    return typer.Option(name, help=meaning)


@using_caches()
def verify(
    model: Annotated[
        str | None,
        typer.Argument(metavar="MODEL", help="A name or case id in the zoo, or else a path."),
    ] = None,
    precision: options.PrecisionOption = None,
    batch: options.BatchOption = None,
    input_dims: options.InputDimOption = None,
    exhaustive_tune: options.ExhaustiveTuneOption = False,
    target: Annotated[
        VerifyTarget, typer.Option(case_sensitive=False, help="gpu is cuda, and ref is cpu.")
    ] = VerifyTarget.AUTO,
    zoo: options.ZooOption = options.DEFAULT_ZOO,
    onnx: Annotated[Path | None, typer.Option(metavar="PATH", help="In place of MODEL.")] = None,
    tf: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A TensorFlow model, in place of MODEL.")
    ] = None,
    fp16: Annotated[bool, _flag("--fp16", "The same as --precision fp16.")] = False,
    fill0: Annotated[bool, _flag("--fill0", "Inputs of all zeros.")] = False,
    fill1: Annotated[bool, _flag("--fill1", "Inputs of all ones.")] = False,
    tolerance: Annotated[
        float | None, typer.Option(metavar="X", help="Judge as allclose, with X as rtol and atol.")
    ] = None,
    argmax: Annotated[bool, _flag("--argmax", "Judge only where the largest output is.")] = False,
    exact_math: Annotated[bool, _flag("--disable-fast-math", "No approximate rewrites.")] = False,
    verbose: Annotated[bool, _flag("--verbose", "Print both sides' outputs.")] = False,
    show_inputs: Annotated[bool, _flag("--show-test-data", "Print the inputs.")] = False,
    provider: Annotated[
        str | None, typer.Option(metavar="NAME", help="The reference's provider, if not the CPU.")
    ] = None,
    ort_run: Annotated[bool, _flag("--ort-run", "Run only the reference.")] = False,
    ort_logging: Annotated[bool, _flag("--ort-logging", "Print the reference's log.")] = False,
    ort_threads: Annotated[
        int | None,
        typer.Option("--ort-disable-affinity", min=0, metavar="N", help="The reference's threads."),
    ] = None,
    offload_copy: Annotated[bool, _flag("--disable-offload-copy", "Has no effect.")] = False,
) -> None:
    """Compare one model's outputs with ONNX Runtime's.

    Exits 1 if an output is outside the limits, and 2 if the model cannot be run.
    """
    from perfgate.cli.one_model import choose_case, open_model
    from perfgate.cli.verification import run_reference_alone, show_arrays, verify_outputs
    from perfgate.jobs.verify import Criteria, feed_model
    from perfgate.system.arrays import read_arrays
    from perfgate.system.workspace import ReferenceSettings

    if fill0 and fill1:
        raise UsageError("--fill0 and --fill1 each give the inputs; keep one")
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise UsageError(f"cannot use --tolerance {tolerance:g}; give a number such as 1e-3")
    case = choose_case(
        _model_name(model, onnx, tf),
        zoo,
        precision=_precision(precision, fp16=fp16),
        batch=batch,
        input_dims=input_dims,
        exhaustive_tune=exhaustive_tune,
        fast_math=not exact_math,
        wants_engine=onnx is not None,
    )
    reference = ReferenceSettings(provider=provider, threads=ort_threads, verbose=ort_logging)
    place = VerifyTarget.CPU if ort_run else _OUR_TARGETS.get(target, target)
    with open_model([case], zoo, place, reference=reference) as tree:
        subject = feed_model(tree, case, 0 if fill0 else 1 if fill1 else None)
        if show_inputs:
            show_arrays("Input", read_arrays(subject.inputs.path))
        if ort_run:
            run_reference_alone(tree, subject, verbose=verbose)
        elif not verify_outputs(tree, subject, Criteria(tolerance, argmax), verbose=verbose):
            raise typer.Exit(1)


def _model_name(model: str | None, onnx: Path | None, tf: Path | None) -> str:
    names = [model, *(str(path.absolute()) for path in (onnx, tf) if path)]
    if len(given := list(filter(None, names))) > 1:
        raise UsageError("MODEL, --onnx and --tf each name the model; keep one")
    if given:
        return given[0]
    raise UsageError("no model is named; give a zoo name or a path, as in `verify model.onnx`")


def _precision(precision: str | None, *, fp16: bool) -> str | None:
    from perfgate.zoo.spelling import as_precision

    if fp16 and as_precision(precision) not in (None, "fp16"):
        raise UsageError(f"--fp16 contradicts --precision {precision}; keep one")
    return "fp16" if fp16 else precision
