"""Finds a folder's ONNX files, and works out the zoo entries that run each."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from perfgate.errors import UsageError
from perfgate.scaffold.dvc import dvc_outputs
from perfgate.scaffold.fitting import fit_guesses
from perfgate.scaffold.guesses import Guess, guess_entries
from perfgate.system.digests import file_sha256
from perfgate.zoo import Entry
from perfgate.zoo.model_file import read_model
from perfgate.zoo.shapes import ModelInput, declared_inputs

# Libraries ship ONNX files as test data; the onnx package alone has over a thousand.
_LIBRARY_FOLDERS = ("node_modules", "site-packages", "dist-packages")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_TEST_FOLDERS = {"test", "tests", "testdata", "testmodels", "unittests", "fixtures", "testfixtures"}


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """The zoo entries for one file, each of which ran. With a `problem`, there are none.

    `sha256` is set for a file that git ignores, unless it `is_pulled` by DVC.
    """

    name: str
    source: str
    problem: str | None = None
    sha256: str | None = None
    is_pulled: bool = False
    inputs: Sequence[ModelInput] = ()
    entries: Sequence[Entry] = ()


def find_models(folder: Path, unignored: Collection[str]) -> tuple[list[str], list[str]]:
    """The paths of the models, and of the test fixtures. `unignored` has git's files."""
    paths = {*_walk(folder, unignored), *filter(_is_model, dvc_outputs(folder, unignored))}
    fixtures = set(filter(_is_fixture, paths))
    return sorted(paths - fixtures), sorted(fixtures)


def propose_entries(
    folder: Path,
    paths: Sequence[str],
    unignored: Collection[str] | None,
    environ: Mapping[str, str],
) -> list[Proposal]:
    """A proposal for each path. `unignored` is None outside git."""
    outputs = dvc_outputs(folder, unignored or ())
    proposals, guesses = [], {}
    for path, name in zip(paths, _names(paths), strict=True):
        # Without the dot, such a path would be trimmed, or taken for another kind of source.
        source = f"./{path}" if path[0].isspace() or ":" in path.partition("/")[0] else path
        is_pulled = any(PurePosixPath(path).is_relative_to(output) for output in outputs)
        proposal = Proposal(name=name, source=source, is_pulled=is_pulled)
        try:
            proposal, guesses[source] = _read(folder / path, proposal)
            if unignored is not None and path not in unignored and not is_pulled:
                proposal = replace(proposal, sha256=file_sha256(folder / path))
        except UsageError as error:
            proposal = replace(proposal, problem=error.message.replace(f"{folder}/", ""))
        proposals.append(proposal)
    fits = fit_guesses(guesses, folder, environ)
    return [
        replace(each, entries=fit.entries, problem=fit.problem)
        if (fit := fits.get(each.source))
        else each
        for each in proposals
    ]


def _read(file: Path, proposal: Proposal) -> tuple[Proposal, list[Guess]]:
    source = proposal.source
    if "\\" in source or any(char < " " or "\ud800" <= char <= "\udfff" for char in source):
        raise UsageError("a zoo cannot spell this path; rename the file")
    if proposal.is_pulled and not file.exists():
        raise UsageError("DVC has not fetched it; run `dvc pull`, and then `perfgate init --force`")
    model = read_model(file)
    guesses = guess_entries(proposal.name, source, model)
    return replace(proposal, inputs=declared_inputs(model)), guesses


def _is_fixture(path: str) -> bool:
    folders = PurePosixPath(path).parent.parts
    return any("".join(filter(str.isalnum, name.lower())) in _TEST_FOLDERS for name in folders)


def _walk(root: Path, unignored: Collection[str]) -> Iterator[str]:
    """Hidden folders hold caches, unless git says otherwise. Python environments never count."""
    wanted = {parent for name in unignored if _is_model(name) for parent in (root / name).parents}
    for folder, folders, files in os.walk(root):
        here = Path(folder)
        if here != root and any(mark in (*folders, *files) for mark in _ENVIRONMENT_MARKS):
            folders.clear()
            continue
        folders[:] = [
            name
            for name in folders
            if name not in _LIBRARY_FOLDERS and (name[0] != "." or here / name in wanted)
        ]
        yield from ((here / name).relative_to(root).as_posix() for name in files if _is_model(name))


def _is_model(name: str) -> bool:
    return name.lower().endswith(".onnx")


def _names(paths: Sequence[str]) -> list[str]:
    """Each file's stem; where that is shared, its path without the suffix; failing that, with."""
    names = [PurePosixPath(path).stem.strip() for path in paths]
    for longer in ([path[: -len(".onnx")].strip() for path in paths], paths):
        counts = Counter(names)
        names = [a if a and counts[a] == 1 else b for a, b in zip(names, longer, strict=True)]
    return names
