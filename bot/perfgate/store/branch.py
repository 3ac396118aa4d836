"""A store's files on a git branch, reached from a scratch repository.

The user's clone is never touched. The scratch one fetches only the branch's tip, and from a server
that can filter, only the contents of the files that are read.
"""

import io
import os
import random
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from perfgate.errors import RunError, UsageError
from perfgate.store.remote import GIT_TIMEOUT_S, Remote
from perfgate.system.git_program import Git, GitError, redact

# Every lost race means that another writer got through, so this many can push at once.
_ATTEMPTS = 64
# A push that fails while the branch stands still is a refusal or a hiccup, not a race.
_STALLED_ATTEMPTS = 4
_PAUSE_S = 0.1
_LONGEST_PAUSE_S = 3.0
_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "perfgate"), ("EMAIL", "perfgate@localhost"))
}
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-auto-gc", "--filter=blob:none")
_PUSH = ("push", "--quiet", "--no-thin", "--no-signed")
_TIP = "refs/perfgate/tip"


class Branch:
    def __init__(self, name: str, remote: Remote, scratch: Path) -> None:
        self._ref = f"refs/heads/{name}"
        self._place = f"branch {name} of {redact(remote.url)}"
        self._git = Git(
            scratch,
            {**_IDENTITY, **remote.environ, "GIT_DIR": str(scratch)},
            timeout_s=GIT_TIMEOUT_S,
        )
        if self._git.ask("check-ref-format", self._ref) is None:
            raise UsageError(f"{name!r} is no branch name; write --store git:perfgate-data")
        self._git.run("init", "--quiet", "--bare", "--template=")
        self._git.run("config", "core.hooksPath", os.devnull)
        self._git.run("remote", "add", "--", "origin", remote.url)
        self._tip: str | None = None
        self._blobs: dict[str, str] | None = None

    def paths(self, folder: str) -> list[str]:
        inside = (path for path in self._listing() if path.startswith(f"{folder}/"))
        return sorted(inside, reverse=True)

    def read(self, paths: Sequence[str]) -> list[bytes]:
        if not paths:
            return []
        listing = self._listing()
        wanted = "".join(f"{listing[path]}\n" for path in paths).encode()
        try:
            # One request for all; git would otherwise fetch each missing file by itself.
            quick = ("-c", "fetch.negotiationAlgorithm=noop")
            self._git.run(*quick, *_FETCH, "--stdin", "origin", stdin=wanted)
            answer = io.BytesIO(self._git.run("cat-file", "--batch", stdin=wanted))
        except GitError as error:
            raise RunError(f"cannot read {self._place}: {error.said}") from error
        return [_next_blob(answer) for _ in paths]

    def add(self, files: Mapping[str, bytes], message: str) -> None:
        blobs = {
            path: self._git.run("hash-object", "-w", "--stdin", stdin=content).decode().strip()
            for path, content in files.items()
        }
        self._push(blobs, (), message)

    def remove(self, paths: Sequence[str], message: str) -> None:
        self._push({}, paths, message)

    def _push(self, added: Mapping[str, str], removed: Sequence[str], message: str) -> None:
        """Commit the changes that the branch lacks. After a rejected push, fetch and repeat."""
        stalled, refusal = 0, ""
        for attempt in range(_ATTEMPTS):
            has = self._listing()
            entries = [
                f"100644 {blob}\t{path}\n" for path, blob in added.items() if path not in has
            ]
            entries += [f"0 {has[path]}\t{path}\n" for path in removed if path in has]
            if not entries:
                return
            parent = self._tip
            try:
                commit = self._commit("".join(entries), message)
                self._git.run(*_PUSH, "origin", f"{commit}:{self._ref}")
            except GitError as error:
                refusal = error.said
            else:
                self._blobs = None
                return
            time.sleep(random.uniform(0, min(_PAUSE_S * 2**attempt, _LONGEST_PAUSE_S)))
            self._blobs = self._fetch()
            stalled = stalled + 1 if self._tip == parent else 0
            if stalled == _STALLED_ATTEMPTS:
                break
        raise RunError(f"cannot push to {self._place}: {refusal}; check the write access to it")

    def _listing(self) -> dict[str, str]:
        if self._blobs is None:
            self._blobs = self._fetch()
        return self._blobs

    def _fetch(self) -> dict[str, str]:
        """Move to the branch's tip, and map each of its paths to a blob."""
        try:
            self._git.run(*_FETCH, "--depth=1", "origin", f"+{self._ref}:{_TIP}")
        except GitError as error:
            if "couldn't find remote ref" not in error.said:
                raise RunError(f"cannot fetch {self._place}: {error.said}") from error
            self._tip = None
            return {}
        self._tip = self._git.run("rev-parse", _TIP).decode().strip()
        lines = self._git.run("ls-tree", "-r", "-z", self._tip).decode(errors="replace")
        entries = (line.partition("\t") for line in lines.split("\0") if line)
        return {path: header.split()[2] for header, _, path in entries}

    def _commit(self, entries: str, message: str) -> str:
        self._git.run("read-tree", self._tip or "--empty")
        self._git.run("update-index", "--index-info", stdin=entries.encode())
        tree = self._git.run("write-tree", "--missing-ok").decode().strip()
        parent = ("-p", self._tip) if self._tip else ()
        commit = self._git.run(
            "commit-tree", "--no-gpg-sign", *parent, tree, stdin=message.encode()
        )
        return commit.decode().strip()


def _next_blob(answer: io.BytesIO) -> bytes:
    """One object of `git cat-file --batch`: a header that ends in its size, then its content."""
    size = answer.readline().split()[-1]
    if not size.isdigit():
        return b""
    return answer.read(int(size) + 1)[:-1]
