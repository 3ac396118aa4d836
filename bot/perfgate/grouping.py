"""Gathers items that belong together. Groups, and the items in each, keep their order."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

_Key = TypeVar("_Key", bound=Hashable)
_Item = TypeVar("_Item")


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups: dict[_Key, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def names_by(pairs: Iterable[tuple[_Key, str]]) -> dict[_Key, list[str]]:
    """The distinct names that come with each key, so that what they share is said once."""
    groups = grouped(dict.fromkeys(pairs), lambda pair: pair[0])
    return {key: [name for _, name in own] for key, own in groups.items()}
