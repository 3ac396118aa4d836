"""Compares two lists of detections whose order and length may differ.

A detection is a row: four coordinates in any convention, and optionally a score and more. Leading
axes count images. Outputs that have a value for each row, such as separate scores, labels and
masks, are further columns of it, so that one matching holds for all of them.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from perfgate.judge.distances import Flags, Floats, row_distance, tensor_distance
from perfgate.records import Comparison, Doubt, OutputError

# Rows match if no column differs by more than this share of its largest value. It is far above
# rounding noise; the accuracy limits then apply to the matched rows.
MATCH_DISTANCE = 0.1
# A row without a match is borderline if its score is at most this much above the lowest matched.
BORDERLINE_SCORE = 1.05
# One borderline row an image is forgiven, or this share of its rows if that is more.
BORDERLINE_SHARE = 0.05
_COORDINATES = 4
# An output with more values a row, such as a mask, is compared as a whole and decides no match.
_MOST_COLUMNS = 8

Sides = tuple[Floats, Floats]


@dataclass(frozen=True)
class _Table:
    """Actual and expected rows, as [image, row, column], and the columns of each output."""

    actual: Floats
    expected: Floats
    columns: Mapping[str, slice]


@dataclass(frozen=True)
class _Roles:
    """The columns that decide a match, those that hold labels, the score's, and the box's."""

    narrow: Flags
    labels: Flags
    score: int | None
    box: Flags


def compare_detections(outputs: Mapping[str, Sides]) -> dict[str, OutputError]:
    """An error for each output, given as its actual and its expected values."""
    errors: dict[str, OutputError] = {}
    lengths: list[Sides] = []
    for lead, names in _detectors(outputs):
        own = {name: outputs[name] for name in names}
        blanks = {name: OutputError(name=name, compare=Comparison.BOXES) for name in names}
        if problems := _problems(own, lead, blanks):
            errors |= blanks | problems
        elif len(own) == 1 and (share := _miscounted(own[lead], lengths)) is not None:
            errors[lead] = replace(blanks[lead], mismatch=share)
        else:
            table = _join(own, lead)
            roles = _roles(table)
            found, wanted = (
                [_without_padding(rows, roles) for rows in side]
                for side in (table.actual, table.expected)
            )
            errors |= _compare(list(zip(found, wanted, strict=True)), table, roles, blanks)
            lengths.append((np.array([*map(len, found)]), np.array([*map(len, wanted)])))
    return errors


def _miscounted(output: Sides, lengths: Sequence[Sides]) -> float | None:
    """For an output that counts each image's detections: the share that miscount their own rows."""
    actual, expected = (each.ravel() for each in output)
    for found, wanted in lengths:
        if wanted.any() and np.array_equal(expected, wanted) and actual.shape == found.shape:
            return float(np.mean(actual != found))
    return None


def _detectors(outputs: Mapping[str, Sides]) -> Iterator[tuple[str, list[str]]]:
    """Each output that holds boxes, with itself and those that have a value for each of them."""

    def likeliest_boxes(name: str) -> tuple[bool, bool, bool, int]:
        shape = outputs[name][1].shape
        is_box = len(shape) > 1 and _COORDINATES <= shape[-1] <= _MOST_COLUMNS
        return not is_box, shape[-1] != _COORDINATES, len(shape) > 3, -len(shape)

    left = sorted(outputs, key=likeliest_boxes)
    while left:
        counts = _counts(outputs[left[0]][1])
        names = [name for name in left if outputs[name][1].shape[: len(counts)] == counts]
        yield left[0], names
        left = [name for name in left if name not in names]


def _counts(lead: Floats) -> tuple[int, ...]:
    """The axes that count images, and last the one that counts rows."""
    return lead.shape[:-1] if lead.ndim > 1 else lead.shape


def _problems(
    outputs: Mapping[str, Sides], lead: str, blanks: Mapping[str, OutputError]
) -> dict[str, OutputError]:
    counts = _counts(outputs[lead][0])
    axis, problems = len(counts) - 1, {}
    for name, (actual, expected) in outputs.items():
        shape = (*expected.shape[:axis], counts[axis], *expected.shape[axis + 1 :])
        if actual.shape != shape:
            problem = f"has shape {list(actual.shape)}, expected {list(shape)}"
            problems[name] = replace(blanks[name], problem=problem, rank=actual.ndim)
        elif np.isfinite(expected).all() and not np.isfinite(actual).all():
            problem = "has NaN or infinity where none is expected"
            problems[name] = replace(blanks[name], problem=problem)
    return problems


def _join(outputs: Mapping[str, Sides], lead: str) -> _Table:
    def joined(side: int) -> list[Floats]:
        *images, count = counts = _counts(outputs[lead][side])
        return [
            np.nan_to_num(both[side], posinf=1e150, neginf=-1e150).reshape(
                math.prod(images), count, math.prod(both[side].shape[len(counts) :])
            )
            for both in outputs.values()
        ]

    actual, expected = joined(0), joined(1)
    ends = np.cumsum([0, *(part.shape[2] for part in expected)])
    return _Table(
        np.concatenate(actual, axis=2),
        np.concatenate(expected, axis=2),
        {name: slice(ends[place], ends[place + 1]) for place, name in enumerate(outputs)},
    )


def _compare(
    images: Sequence[Sides], table: _Table, roles: _Roles, blanks: Mapping[str, OutputError]
) -> dict[str, OutputError]:
    narrow, nothing = roles.narrow, np.empty((0, table.expected.shape[2]))
    matches = [
        _match_nearest(found[:, narrow], wanted[:, narrow], roles.labels[narrow])
        for found, wanted in images
    ]
    pairs = list(zip(images, matches, strict=True))
    actual, expected = (
        np.concatenate([nothing, *(image[side][match[side]] for image, match in pairs)])
        for side in (0, 1)
    )
    unmatched = sum(len(rows) for image in images for rows in image) - 2 * len(expected)
    unmatched -= sum(_count_borderline(*pair, roles.score, expected) for pair in pairs)
    if not (len(expected) or unmatched):
        return {name: replace(blank, doubt=Doubt.EMPTY) for name, blank in blanks.items()}
    errors, share = {}, unmatched / (len(expected) + unmatched)
    for name, columns in table.columns.items():
        measure = row_distance if narrow[columns].all() else tensor_distance
        l2, worst = measure(actual[:, columns].T, expected[:, columns].T)
        errors[name] = replace(blanks[name], l2=l2, worst=worst, mismatch=share)
    return errors


def _roles(table: _Table) -> _Roles:
    width = table.expected.shape[2]
    narrow, box = np.zeros(width, bool), np.zeros(width, bool)
    for place, columns in enumerate(table.columns.values()):
        narrow[columns] = place == 0 or columns.stop - columns.start <= _MOST_COLUMNS
    whole = np.asarray((table.expected == np.round(table.expected)).all(axis=(0, 1)))
    within_one = np.asarray((np.abs(table.expected) <= 1).all(axis=(0, 1)))
    lead = next(iter(table.columns.values()))
    if lead.stop >= _COORDINATES:
        start = _start_of_box(table.expected[..., lead], whole[lead], within_one[lead])
        box[start : start + _COORDINATES] = True
    scores = narrow & ~box & ~whole
    likeliest = [*np.flatnonzero(scores & within_one), *np.flatnonzero(scores), None]
    return _Roles(narrow, whole & ~box, likeliest[0], box)


def _start_of_box(rows: Floats, whole: Flags, within_one: Flags) -> int:
    """Some rows open with their image's number or their label, and then perhaps with the score."""
    first = int(whole.argmin())
    if whole[-1] or not 0 < first < len(whole) - _COORDINATES:
        return 0
    falls = np.asarray(within_one & (np.diff(rows, axis=1) <= 0).all(axis=(0, 1)))
    ends_in_score = not within_one[first] or whole[-2] or falls[-1] > falls[first]
    return first if ends_in_score else first + 1


def _without_padding(rows: Floats, roles: _Roles) -> Floats:
    """A list of fixed length is filled up with boxes of 0 or -1, or with scores of none."""
    padding = np.full(len(rows), rows.shape[1] == 0)
    if roles.box.any():
        boxes = rows[:, roles.box]
        padding = (boxes == 0).all(axis=1) | (boxes == -1).all(axis=1)
    if roles.score is not None:
        padding = padding & (rows[:, roles.score] <= 0) | (rows[:, roles.score] == 0)
    return rows.compress(~padding, axis=0)


def _match_nearest(found: Floats, wanted: Floats, labels: Flags) -> tuple[list[int], list[int]]:
    """Indices of matching rows. The closest claim first, so a stray cannot take another's match."""
    if found.size == 0 or wanted.size == 0:
        return [], []
    peaks = np.abs(wanted).max(axis=0)
    scales = np.where(labels | (peaks == 0), 1.0, peaks)
    found, wanted = found / scales, wanted / scales

    def distances(row: int) -> Floats:
        return np.asarray(np.abs(found - wanted[row]).max(axis=1))

    taken = np.zeros(len(found), dtype=bool)
    ours, theirs = [], []
    for row in sorted(range(len(wanted)), key=lambda row: float(distances(row).min())):
        free = np.where(taken, np.inf, distances(row))
        nearest = int(free.argmin())
        if free[nearest] <= MATCH_DISTANCE:
            taken[nearest] = True
            ours.append(nearest)
            theirs.append(row)
    return ours, theirs


def _count_borderline(
    sides: Sides, matches: Sequence[list[int]], score: int | None, all_matched: Floats
) -> int:
    """Without scores, only a list's last rows may be borderline: detectors put the best first.

    All images share the score that a detection needs. A list that kept its length may be cut at a
    number of rows instead, and so at a score of its own.
    """
    is_alone = score is None or len(sides[0]) == len(sides[1])
    matched = sides[1][matches[1]] if is_alone else all_matched
    if not len(matched):
        return 0
    if score is None:
        pairs = zip(sides, matches, strict=True)
        candidates = sum(len(rows) - 1 - max(places) for rows, places in pairs)
    else:
        strays = np.concatenate(list(map(np.delete, (rows[:, score] for rows in sides), matches)))
        lowest = matched[:, score].min()
        candidates = int((strays <= lowest + (BORDERLINE_SCORE - 1) * abs(lowest)).sum())
    return min(candidates, max(1, int(BORDERLINE_SHARE * len(matches[0]))))
