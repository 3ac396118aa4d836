"""A workflow job's own clone, which may fetch commits and merge them in its object store."""

from collections.abc import Mapping
from pathlib import Path

from perfgate.system.git import Repository, find_repository

_LINK_MODE = "120000"


class Clone(Repository):
    def obtain(self, commit: str) -> str | None:
        """The commit, fetched if need be: a fork's are on none of the repository's branches."""
        if self.resolve(commit) is None:
            self._ask("fetch", "--quiet", "--no-tags", "--end-of-options", "origin", commit)
        return self.resolve(commit)

    def tip(self, branch: str) -> str | None:
        return self.resolve(f"refs/remotes/origin/{branch}")

    def descends(self, commit: str, ancestor: str) -> bool:
        return self._ask("merge-base", "--is-ancestor", ancestor, commit) is not None

    def read(self, commit: str, path: str) -> bytes | None:
        return self.read_file(commit, self.root / path)

    def merged_tree(self, base: str, head: str) -> str | None:
        """The files of GitHub's test merge. None where the two conflict."""
        return self._ask("merge-tree", "--write-tree", "--no-messages", base, head)

    def changed_paths(self, old: str, new: str) -> list[str]:
        return self._run("diff", "--name-only", "--no-renames", "-z", old, new).split("\0")[:-1]

    def links(self, commit: str) -> list[str]:
        entries = self._run("ls-tree", "-r", "-z", commit).split("\0")
        return [entry.partition("\t")[2] for entry in entries if entry.startswith(_LINK_MODE)]


def find_clone(folder: Path, environ: Mapping[str, str]) -> Clone | None:
    repository = find_repository(folder, environ)
    return Clone(repository.root, repository.environ) if repository else None
