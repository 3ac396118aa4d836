"""Why a float32 value stays float32 when the precision asks for 16 bits."""

from enum import StrEnum


class Reason(StrEnum):
    """Each completes the sentence: it stays float32 because ..."""

    NAMED = "`fp32_nodes` names it"
    CAST = "the model casts it to float32"
    LARGE = "a constant makes it too large for 16 bits"
    SMALL = "it holds constants that are too small for 16 bits"
    AMPLIFIED = "a large constant multiplies its rounding error"
    NEAR_ZERO = "it becomes a divisor, or the argument of a logarithm"
    NEAR_ONE = "its distance from 1, or from another constant, decides the result"
    ANGLE = "it becomes an angle"
    ROUNDED = "it is rounded to whole numbers"
    COMPARED = "it is compared"
    EXPONENT = "it becomes an exponent, as attention's scores and bias do"
    MASKED = "16 bits would lose the scores of a query whose keys are all masked"
    CANCELLED = "it is large, and something as large may be taken from it"
    FACTOR = "it is one of many factors, whose errors add up"
    SCATTERED = "a scatter would round it after each of its terms"
    STATISTIC = "it is a sum or a statistic that is small to keep"
    CACHE = "it goes into a cache that the model holds in float32"
    GRID = "it is the scale or the offset of quantised numbers"
    CARRIED = "it leaves a branch, or a loop carries it"
    OVERFLOWS = "it overflows 16 bits on the loaded inputs"
    UNDERFLOWS = "it underflows 16 bits on the loaded inputs"
    QUIET = "it leads to a norm that scales up a row too small for fp16 on the loaded inputs"
    CANCELS = "it leads to a difference that cancels most of its terms on the loaded inputs"
    UNDEFINED = "its rounding may lead to an infinity or a NaN on the loaded inputs"
    MAGNIFIED = "its rounding leaves an output too far from float32's on the loaded inputs"
    COARSE = "16 bits are too coarse for its use on the loaded inputs"
