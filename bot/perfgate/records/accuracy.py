"""How far a side's outputs are from their reference, before any limit is applied."""

from dataclasses import field
from enum import StrEnum
from typing import Annotated

from pydantic import Field

from perfgate.records.failure import Failure
from perfgate.records.fields import NOT_STORED, Amount, Count, record
from perfgate.records.rules import Comparison


class Doubt(StrEnum):
    """Why an output's values were not compared."""

    EMPTY = "empty"
    RANDOM = "random"


@record
class OutputError:
    """How far one output is from what it was compared with (`judge.compare_outputs`).

    `l2` is the relative L2 error, `worst` the largest error over the largest magnitude, and
    `mismatch` the share of integers, rankings or boxes that differ; each is None where it does not
    apply. `problem` is a fault that no tolerance excuses, such as a wrong shape or a new NaN.
    `detail` is the L2 error of what is small in the output, and `response` that of the difference
    which other inputs make. `control` is the `l2` of the base's code on the same file and inputs.
    `kl` and `cosine` are means over that many `vectors`; `worst` is then the worst row's distance.
    `rank` is the output's, where the problem is its shape.
    """

    name: str
    compare: Comparison = Comparison.TENSOR
    l2: Amount | None = None
    worst: Amount | None = None
    mismatch: Amount | None = None
    detail: Amount | None = None
    response: Amount | None = None
    control: Amount | None = None
    kl: Amount | None = None
    cosine: float | None = None
    vectors: Count | None = None
    problem: Annotated[str, Field(min_length=1)] | None = None
    doubt: Doubt | None = None
    rank: Annotated[Count | None, NOT_STORED] = field(default=None, compare=False)


class Quantisation(StrEnum):
    """How a model file rounds its activations to integers."""

    STATIC = "static"
    DYNAMIC = "dynamic"  # with scales that follow each input


class HalfFloat(StrEnum):
    """The 16-bit type that a model file computes in, named as the precision is."""

    FP16 = "fp16"
    BF16 = "bf16"


@record
class AccuracyCheck:
    """One side's outputs against that side's reference, on one set of inputs.

    `inputs` names the set ("seed 0", "zeros"), and joins the base's check with head's.
    `reference_shift` compares a spoiled copy of the reference with it: its outputs for other
    inputs, or else shuffled. It is empty where that was not tried. If the reference broke, only
    `reference_failure` is set. `quantisation` and `half_float` are what the limits allow for.
    `rows` counts those of the zoo's input files, and `unreached` names what no input reached.
    """

    inputs: str = "seed 0"
    errors: tuple[OutputError, ...] = ()
    reference_shift: tuple[OutputError, ...] = ()
    reference_failure: Failure | None = None
    quantisation: Quantisation | None = None
    half_float: HalfFloat | None = None
    rows: Count = 0
    unreached: tuple[str, ...] = ()
