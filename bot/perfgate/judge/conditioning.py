"""Whether an error only shows that the model magnifies rounding on those inputs.

The limits suit typical inputs. On others, as where a blank image ties all of a detector's scores,
the reference itself moves much further for a nudge of the size of a rounding.
"""

from collections.abc import Sequence
from dataclasses import replace

from perfgate.judge.limits import is_violation
from perfgate.records import OutputError, Rules

# Two nudges of one size move an output by up to about this ratio by chance.
_CHANCE = 2.0
# Less than float32 can show. It keeps the ratio finite.
_LEAST_SHIFT = 1e-8
# A right engine was at most 1.2 shifts away, on a detector and on a decoder.
_MOST_SHIFTS = 4.0


def is_magnified_rounding(
    errors: Sequence[OutputError],
    shifts: Sequence[OutputError],
    typical_shifts: Sequence[OutputError],
    rules: Rules,
) -> bool:
    """The shifts are the reference's, for one nudge of these inputs and of typical ones."""
    outputs = zip(errors, shifts, typical_shifts, strict=True)
    return all(not is_violation(each[0], rules) or _explains(*each, rules) for each in outputs)


def _explains(error: OutputError, shift: OutputError, typical: OutputError, rules: Rules) -> bool:
    if error.problem:
        # A count of results may hang on a tie. Nothing excuses a NaN, or a wrong type or rank.
        return error.rank is not None and error.rank == shift.rank and not typical.problem
    moved, usual = shift.l2 or 0, max(typical.l2 or 0, _LEAST_SHIFT)
    l2 = min(rules.l2 * moved / usual, _MOST_SHIFTS * moved) if moved > _CHANCE * usual else 0
    gain = max(l2 / rules.l2, 1) if rules.l2 else 1
    flipped = shift.mismatch or 0
    mismatch = min(_CHANCE * flipped, 1) if flipped > _CHANCE * (typical.mismatch or 0) else 0
    scaled = replace(
        rules, l2=gain * rules.l2, worst=gain * rules.worst, mismatch=max(rules.mismatch, mismatch)
    )
    return not is_violation(error, scaled)
