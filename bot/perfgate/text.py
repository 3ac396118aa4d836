"""Plain text: from a file's bytes, and from lists and tables."""

import json
from collections.abc import Sequence


def decode(data: bytes) -> str:
    """Unicode in any of the encodings that JSON and YAML allow. Raises UnicodeDecodeError."""
    return data.decode(json.detect_encoding(data)).lstrip("\ufeff")


def format_names(names: Sequence[str], most: int = 4) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def format_table(rows: Sequence[Sequence[str]], align: str) -> str:
    """Rows in padded columns; `align` has a `<` or a `>` for each. No cell is ever cut short."""
    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True)
        )
        for row in rows
    )
    return "\n".join(line.rstrip() for line in lines)
