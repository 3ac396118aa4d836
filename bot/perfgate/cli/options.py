"""Options that several commands share, so that each is spelled and explained once."""

import math
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfgate.errors import UsageError

if TYPE_CHECKING:
    from perfgate.records import Shard

DEFAULT_ZOO = Path("models.yaml")
DEFAULT_ZOOS = [DEFAULT_ZOO]
DEFAULT_OUT = Path("reports/latest")


class TargetChoice(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


ZooOption = Annotated[
    Path, typer.Option("--zoo", metavar="FILE", help="The zoo: the models, and how to judge them.")
]
ZoosOption = Annotated[
    list[Path],
    typer.Option(
        "--zoo",
        metavar="FILE",
        help="The zoo: the models, and how to judge them. Repeatable.",
    ),
]
SuiteOption = Annotated[
    str | None,
    typer.Option("--suite", metavar="NAME", help="The suite to run, if not the zoo's default."),
]
ModelsOption = Annotated[
    list[str] | None,
    typer.Option("--model", metavar="GLOB", help="Only these models or case ids. Repeatable."),
]
TargetOption = Annotated[
    TargetChoice,
    typer.Option(
        "--target", case_sensitive=False, help="auto takes cuda where there is an NVIDIA device."
    ),
]
OutOption = Annotated[
    Path, typer.Option("--out", metavar="DIR", help="Where report.json and report.md go.")
]
RunnerOption = Annotated[
    str | None,
    typer.Option(
        "--runner", metavar="LABEL", help="This kind of machine, if not its card or processor."
    ),
]
ShardOption = Annotated[
    str, typer.Option("--shard", metavar="I/N", help="Run part I of N, counted from 1.")
]
BranchOption = Annotated[
    str | None,
    typer.Option(metavar="REF", help="The branch whose history counts, if not the usual one."),
]
StoreOption = Annotated[
    str | None,
    typer.Option(
        "--store",
        metavar="STORE",
        help="A folder, git:BRANCH or git:BRANCH@REPOSITORY; else .perfgate/store beside the zoo.",
    ),
]
BudgetOption = Annotated[
    float | None,
    typer.Option(
        "--budget", metavar="SECONDS", help="Start no more timing after this much in all."
    ),
]
NoRecordOption = Annotated[
    bool,
    typer.Option("--no-record", help="Only write the report, for `publish --store` to record."),
]
StrictOption = Annotated[bool, typer.Option("--strict", help="Exit 1 on review, too.")]

ModelArgument = Annotated[
    str, typer.Argument(metavar="MODEL", help="A name or case id in the zoo, or else a path.")
]
PrecisionOption = Annotated[
    str | None,
    typer.Option(
        "--precision", metavar="NAME", help="fp32, tf32, fp16 or bf16, if not the zoo's first."
    ),
]
BatchOption = Annotated[
    int | None,
    typer.Option("--batch", min=1, metavar="N", help="The batch size, if not the zoo's first."),
]
InputDimOption = Annotated[
    list[str] | None,
    typer.Option("--input-dim", metavar="NAME:D0,D1", help="The shape of an input. Repeatable."),
]
ExhaustiveTuneOption = Annotated[
    bool,
    typer.Option(
        "--exhaustive-tune", "--exhaustive_tune", help="Try every kernel, not only the likely ones."
    ),
]


def check_budget(budget_s: float | None) -> None:
    if budget_s is not None and not 0 <= budget_s < math.inf:
        raise UsageError(f"cannot use --budget {budget_s:g}; give a number of seconds, such as 300")


def check_out(out: Path) -> None:
    """Refuse a bad --out before the work, not after it."""
    for path in (out, *out.parents):
        if path.exists() and not path.is_dir():
            raise UsageError(f"cannot use --out {out}, since {path} is a file; name a folder")


def check_report_out(out: Path) -> None:
    from perfgate.render.files import check_report_folder

    check_out(out)
    check_report_folder(out)


def parse_shard(text: str) -> "Shard":
    from perfgate.records import Shard

    index, _, count = text.partition("/")
    try:
        return Shard(index=int(index), count=int(count))
    except ValueError:
        fix = "write I/N with I from 1 to N, such as 2/4"
        raise UsageError(f"cannot use --shard {text}; {fix}") from None
