"""The precisions that a case can ask for."""

from enum import StrEnum


class Precision(StrEnum):
    """The number format in which the backend computes."""

    FP32 = "fp32"
    TF32 = "tf32"
    FP16 = "fp16"
    BF16 = "bf16"
