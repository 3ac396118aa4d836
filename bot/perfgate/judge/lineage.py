"""Where commits stand towards one commit: in its past, on another branch, or lost to a rewrite."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property


@dataclass(frozen=True, kw_only=True)
class Lineage:
    """The history of `tip`, which is None outside git. `branch` is the name that it goes by.

    `parents` has every commit that the tip, a branch or a tag reaches.
    """

    tip: str | None = None
    branch: str | None = None
    parents: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    is_shallow: bool = False

    @property
    def is_whole(self) -> bool:
        """Whether a commit that is missing from the tip's past is truly no part of it."""
        return self.tip is not None and not self.is_shallow

    @cached_property
    def nearness(self) -> Mapping[str | None, int]:
        """A rank for the tip and each ancestor, higher than those of the commit's own ancestors.

        Where a merge joins two lines, the branch's own ranks above the one that was merged in.
        Outside git, only what was stored outside git belongs to the past.
        """
        return self._ranks(self.tip, own_line_last=True)

    @cached_property
    def order(self) -> Mapping[str | None, int]:
        """The same commits, counted as they landed: a merged branch comes just before its merge."""
        return self._ranks(self.tip, own_line_last=False)

    def arrange(self, commits: Sequence[str | None]) -> list[int]:
        """The indices of `commits`, which come in the order of measuring, in that of ancestry.

        A commit of another branch follows the one that it forked from. One that git does not know
        follows the furthest that was measured before it.
        """
        keys, furthest = [], -1
        for commit in commits:
            fork, steps = commit, 0
            while fork and fork not in self.order and (parents := self.parents.get(fork)):
                fork, steps = parents[0], steps + 1
            if fork and fork in self.order:
                keys.append((self.order[fork], steps))
                furthest = furthest if steps else max(furthest, self.order[fork])
            else:
                keys.append((furthest, 1))
        return sorted(range(len(commits)), key=keys.__getitem__)

    def is_orphan(self, commit: str | None) -> bool:
        return self.is_whole and commit is not None and commit not in self.parents

    def has_lost(self, commit: str | None, branch: str | None) -> bool:
        """Whether a rewrite took away `commit`, which was measured on `branch`.

        A backup or an old pull request may still reach it. A checkout that is only behind its
        branch has lost nothing.
        """
        if not self.is_whole or commit is None or commit in self.nearness:
            return False
        if self.is_orphan(commit):
            return True
        is_own = branch is not None and branch == self.branch
        return is_own and self.tip not in self._ranks(commit, own_line_last=True)

    def _ranks(self, tip: str | None, *, own_line_last: bool) -> dict[str | None, int]:
        """A depth-first walk that counts each commit after its parents."""
        if tip is None:
            return {None: 0}
        ranks: dict[str | None, int] = {}
        stack = [tip]
        while stack:
            waiting = [each for each in self.parents.get(stack[-1], ()) if each not in ranks]
            if waiting:
                stack.append(waiting[-1 if own_line_last else 0])
            else:
                ranks[stack.pop()] = len(ranks)
        return ranks
