"""Lends a copy of a commit what git ignores in the working tree, such as evaluation data."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from perfgate.sides.sides import Side
from perfgate.system.git import find_repository


@contextmanager
def lent_ignored_files(side: Side, environ: Mapping[str, str]) -> Iterator[None]:
    """They are links, for the block only, since some may be built from head's code.

    A kept copy gets none: its `setup` fetches what it needs, and nothing may stay behind in it.
    """
    is_temporary = side.checkout.root != side.working_tree.root and side.built_at is None
    repository = find_repository(side.working_tree.root, environ) if is_temporary else None
    with ExitStack() as links:
        for name in repository.ignored_paths() if repository else ():
            link = side.checkout.root / name
            if link.parent.is_dir() and not os.path.lexists(link):
                link.symlink_to(side.working_tree.root / name)
                links.callback(link.unlink, missing_ok=True)
        yield
