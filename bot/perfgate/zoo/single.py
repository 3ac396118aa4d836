"""Makes the one case that `verify`, `bench` and `compile` run, from a zoo name or a path."""

from collections.abc import Mapping
from pathlib import Path

from perfgate.errors import UsageError
from perfgate.zoo.backends.engine import EngineSpec
from perfgate.zoo.cases import Case, expand_cases
from perfgate.zoo.loading import load_zoo
from perfgate.zoo.precision import Precision
from perfgate.zoo.schema import Entry
from perfgate.zoo.sections import InputSpec
from perfgate.zoo.shapes import Shape
from perfgate.zoo.sources import FileSource
from perfgate.zoo.spelling import suggest

_MAX_DIGITS = 18  # an extent has 64 bits


def find_case(
    model: str,
    zoo_path: Path,
    *,
    batch: int | None = None,
    precision: Precision | None = None,
    shapes: Mapping[str, Shape] | None = None,
    wants_engine: bool = False,
) -> Case:
    """Return the case for a zoo name, a case id or else a path. Its root is the zoo's folder.

    A path that the zoo lists gets its entry; if the caller `wants_engine`, on the engine.
    Of a model's cases, the first with this batch and precision is taken, or else the first one is
    changed to have them. Without a batch, the leading dimension in `shapes` serves as one.
    """
    if batch is not None and batch < 1:
        raise UsageError(f"cannot use batch {batch}; give a number above 0")
    shapes = shapes or {}
    batch = batch or next((shape[0] for shape in shapes.values() if len(shape) > 1), None)
    case = min(
        _cases_named(model, zoo_path, wants_engine),
        key=lambda case: (precision not in (None, case.precision), batch not in (None, case.batch)),
    )
    return Case(
        _with_shapes(case.entry, shapes),
        batch or case.batch,
        precision or case.precision,
        case.dims,
        case.threads,
    )


def other_backends(case: Case, zoo_path: Path) -> list[str]:
    """An id for each further backend that the zoo lists the case's model on."""
    ids = {case.entry.backend: case.id}
    for entry in load_zoo(zoo_path).models if zoo_path.exists() else ():
        if entry.name == case.entry.name:
            closest = min(
                expand_cases(entry), key=lambda x: (x.dims != case.dims, x.threads != case.threads)
            )
            ids.setdefault(entry.backend, closest.id)
    return list(ids.values())[1:]


def parse_input_dim(text: str) -> tuple[str, Shape]:
    """Read NAME:D0,D1. The name may hold colons itself, as TensorFlow's names do."""
    name, _, dims = text.rpartition(":")
    sizes = [size.strip() for size in dims.split(",")] if dims else []
    if not name or not all(size.isdecimal() and len(size) <= _MAX_DIGITS for size in sizes):
        raise UsageError(f"cannot read --input-dim {text!r}; write NAME:D0,D1, as in ids:1,128")
    return name, tuple(map(int, sizes))


def _cases_named(model: str, zoo_path: Path, wants_engine: bool) -> list[Case]:
    entries = load_zoo(zoo_path).models if zoo_path.exists() else ()
    cases = [case for entry in entries for case in expand_cases(entry)]
    if named := [case for case in cases if model in (case.entry.name, case.id)]:
        return named
    path = Path(model)
    if not path.exists():
        if "://" in model or model.startswith("recipe:"):
            fix = f"list it as a model's `source` in {zoo_path}, and give that model's name"
        elif entries and not path.suffix and len(path.parts) == 1:
            fix = suggest(model, [entry.name for entry in entries])
        else:
            fix = "check the path"
        raise UsageError(f"there is no model file or zoo entry {model!r}; {fix}")
    source = FileSource(str(path.absolute()))
    listed = [
        entry.model_copy(update={"source": source, "sha256": None})
        for entry in entries
        if isinstance(entry.source, FileSource)
        and (zoo_path.parent / entry.source.path).resolve() == path.resolve()
    ]
    found = listed or [Entry(name=path.stem.strip() or "model", source=source)]
    chosen = map(_on_engine, found) if wants_engine else found
    return [case for entry in chosen for case in expand_cases(entry)]


def _on_engine(entry: Entry) -> Entry:
    """Without the keys that were meant for another backend."""
    if entry.backend.has_plan:
        return entry
    return entry.model_copy(
        update={"backend": EngineSpec(), "options": {}, "setup": (), "python": None}
    )


def _with_shapes(entry: Entry, shapes: Mapping[str, Shape]) -> Entry:
    specs = {
        name: entry.inputs.get(name, InputSpec()).model_copy(update={"shape": shape})
        for name, shape in shapes.items()
    }
    return entry.model_copy(update={"inputs": entry.inputs | specs})
