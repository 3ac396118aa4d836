"""The many ways in which people spell a zoo's values, each read into one canonical form."""

import difflib
import math
import re
from collections.abc import Iterable
from decimal import Decimal

_PERCENTAGE = re.compile(r"\s*(\d+(?:[.,]\d*)?|\.\d+)\s*%\s*")
_INTEGER = re.compile(r"[-+]?\d+")
_DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_MAX_CHOICES_SHOWN = 20
_BOOLEANS = {"true": True, "false": False}
_PRECISION_SYNONYMS = {
    "float32": "fp32",
    "float": "fp32",
    "f32": "fp32",
    "float16": "fp16",
    "half": "fp16",
    "f16": "fp16",
    "bfloat16": "bf16",
    "tensorfloat32": "tf32",
}


class Unquoted(str):
    """A scalar as it stood in the file, without quotes.

    YAML would turn the names `no` and `1.10` into False and 1.1. Kept as text, a scalar takes
    the type of the key that it belongs to.
    """


def guess_types(value: object) -> object:
    """Give unquoted scalars their YAML types, for keys whose values the schema does not know."""
    match value:
        case dict():
            return {key: guess_types(item) for key, item in value.items()}
        case list():
            return [guess_types(item) for item in value]
        case Unquoted() if _INTEGER.fullmatch(value):
            return int(value)
        case Unquoted() if _DECIMAL.fullmatch(value):
            return float(value)
        case Unquoted():
            return _BOOLEANS.get(value.lower(), str(value))
    return value


def parse_number(value: object) -> int | float:
    """Read a finite number. A whole one stays an int, since a float cannot hold every int64."""
    text = str(value).strip()
    if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**64:
        return int(text)
    if _DECIMAL.fullmatch(text) and math.isfinite(float(text)):
        return float(text)
    raise ValueError("write a number")


def as_whole_number(value: object) -> object:
    """Refuse 1.000, which is a thousand to some and one to others."""
    if isinstance(value, str) and re.fullmatch(r"\s*\d{1,3}\.000\s*", value):
        raise ValueError("write a whole number, without separators")
    return value


def as_keyword(value: object) -> object:
    """Ignore the case of a word from a closed set, and blanks around it."""
    return value.strip().lower() if isinstance(value, str) else value


def as_precision(value: object) -> object:
    """Accept the names that NumPy and torch give to precisions."""
    word = as_keyword(value)
    return _PRECISION_SYNONYMS.get(word, word) if isinstance(word, str) else word


def as_share(value: object) -> object:
    """Accept a percentage where a fraction is expected."""
    match = _PERCENTAGE.fullmatch(value) if isinstance(value, str) else None
    return float(Decimal(match[1].replace(",", ".")) / 100) if match else value


def parse_percentage(value: object) -> float:
    """Read a percentage as a fraction. Without its sign, 0.5 could mean 0.5% or 50%."""
    share = as_share(str(value))
    if not isinstance(share, float) or not math.isfinite(share):
        raise ValueError("write a percentage with its sign, such as 3%")
    return share


def check_threshold(share: float) -> float:
    if not 0 < share < 1:
        raise ValueError("write a percentage above 0% and below 100%")
    return share


def format_percentage(share: float) -> str:
    """Write a fraction as the percentage that `parse_percentage` reads back exactly."""
    return f"{(Decimal(repr(share)) * 100).normalize():f}%"


def suggest(word: str, choices: Iterable[str]) -> str:
    """Name the choice that `word` probably meant, or else the choices."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(word.lower(), by_lower_case, n=1):
        return f"did you mean {by_lower_case[close[0]]!r}?"
    if not by_lower_case:
        return "there are none"
    listed = ", ".join(map(repr, list(by_lower_case.values())[:_MAX_CHOICES_SHOWN]))
    return f"choose from {listed}{', ...' if len(by_lower_case) > _MAX_CHOICES_SHOWN else ''}"
