"""Writes a cut that goes wrong as a folder that `perfgate verify` runs: model, inputs and zoo."""

import json
import os
import re
from pathlib import Path

import onnx
from onnx import external_data_helper, numpy_helper

from perfgate.files import is_replaceable, make_ignored_dir, write_atomically
from perfgate.masking import Secrets
from perfgate.measure.causes.cut_runner import Wrong
from perfgate.measure.causes.onnx_cuts import declare
from perfgate.records import Rules
from perfgate.sides.subjects import Subject
from perfgate.system.digests import digest_values
from perfgate.zoo.doubts import idle_keys

FOLDER = "reproducers"
# Protobuf holds 2 GiB at most, and nobody would pass on a reproducer of that size.
_MAX_BYTES = 1 << 30
_MAX_NAME_LENGTH = 80
_ZOO_START = r'\{\s*"version": 1,\s*"models": \[\s*\{\s*"name": "reproducer"'
_KEPT_SETTINGS = {"threads", "timeout"}


def write_reproducer(
    wrong: Wrong, subject: Subject, rules: Rules, *, weights: Path, out: Path
) -> Path | None:
    """The zoo's path, or None if it cannot be written. `weights` is the cutter's folder."""
    model = onnx.ModelProto()
    model.CopyFrom(wrong.cut.model)
    shared = filter(external_data_helper.uses_external_data, model.graph.initializer)
    if sum(external_data_helper.ExternalDataInfo(t).length or 0 for t in shared) > _MAX_BYTES:
        return None
    external_data_helper.load_external_data_for_model(model, str(weights))
    model.graph.ClearField("output")
    model.graph.output.extend(declare(wrong.expected))
    folder = out / FOLDER / _folder_name(subject.case.id)
    files = {name: f"input{number}.pb" for number, name in enumerate(wrong.cut.feeds)}
    zoo = {"version": 1, "models": [_entry(subject, rules, wrong, files, folder)]}
    try:
        if not _is_free(folder):
            return None
        make_ignored_dir(out / FOLDER)
        folder.mkdir(exist_ok=True)
        write_atomically(folder / "model.onnx", model.SerializeToString())
        for name, value in wrong.cut.feeds.items():
            tensor = numpy_helper.from_array(value, name)
            write_atomically(folder / files[name], tensor.SerializeToString())
        # JSON is YAML, and leaves no doubt about how a name is read.
        write_atomically(folder / "models.yaml", json.dumps(zoo, indent=2, ensure_ascii=False))
    except OSError:
        return None
    return folder / "models.yaml"


def _is_free(folder: Path) -> bool:
    """Tell whether the folder is new, empty or an earlier reproducer's."""
    zoo = folder / "models.yaml"
    return is_replaceable(zoo, _ZOO_START) if zoo.exists() else not any(folder.glob("*"))


def _entry(
    subject: Subject, rules: Rules, wrong: Wrong, files: dict[str, str], folder: Path
) -> dict[str, object]:
    entry = subject.case.entry
    settings = entry.model_dump(mode="json", include=_KEPT_SETTINGS, exclude_defaults=True)
    # A side's own copy lasts only if it was built.
    side, case = subject.side, subject.case
    home = (side.checkout if side.built_at else side.working_tree).folder
    backend = entry.backend.elsewhere(str(home), {**case.dims, "batch": case.batch})
    settings["backend"] = backend.written()
    secrets = Secrets(entry.env)
    env = {name: value for name, value in entry.env.items() if secrets.mask(value) == value}
    if paths := _import_paths(subject, home, folder):
        env["PYTHONPATH"] = os.pathsep.join(map(str, paths))
    if env:
        settings["env"] = env
    idle = dict(idle_keys(entry))
    if subject.python and "python" not in idle:
        settings["python"] = str(subject.python)
    if options := {k: v for k, v in entry.options.items() if f"options.{k}" not in idle}:
        settings["options"] = options
    compared = (rule for rule in rules.outputs if rule.name in wrong.expected)
    return {
        "name": "reproducer",
        "source": "model.onnx",
        "precision": subject.case.precision,
        "inputs": {name: {"file": file} for name, file in files.items()},
        "outputs": {rule.name: {"compare": rule.compare} for rule in compared},
        "tolerance": {"l2": rules.l2, "worst": rules.worst, "mismatch": rules.mismatch},
        **settings,
    }


def _import_paths(subject: Subject, home: Path, folder: Path) -> list[Path]:
    """From the reproducer's folder, `verify` would miss the project's engine and modules."""
    listed = subject.case.entry.env.get("PYTHONPATH", "").split(os.pathsep)
    paths = [home / each for each in listed if each]
    engine = subject.side.working_tree.find_above("engine/perfgate_engine")
    if engine and not folder.resolve().is_relative_to(engine):
        paths.insert(0, engine / "engine")
    package = subject.backend.package
    is_in_home = package is not None and any(home.glob(f"{package}*"))
    return [home, *paths] if is_in_home else paths


def _folder_name(case_id: str) -> str:
    """The id, or if it is no safe name, what is safe of it and a hash that keeps it distinct."""
    safe = re.sub(r"[^\w-]+", "_", case_id, flags=re.ASCII)[:_MAX_NAME_LENGTH]
    return safe if safe == case_id else f"{safe}-{digest_values(case_id)[:8]}"
