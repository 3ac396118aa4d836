"""Any module that follows `onnx.backend`, as a worker's runtime (docs/backends.md)."""

import importlib
import pkgutil
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from perfgate.backends.worker.runtime import (
    BackendError,
    Host,
    Instance,
    Message,
    Runtime,
    Task,
    timed_step,
)
from perfgate.system.arrays import Arrays


class ModuleInstance:
    """Unless the prepared model can `synchronize`, a run ends with its outputs on the host."""

    def __init__(self, prepared: Any, task: Task, feeds: Arrays) -> None:
        self._prepared, self._task = prepared, task
        self._can_wait = hasattr(prepared, "synchronize")
        self._results: Any = None
        self.write(feeds)

    def write(self, feeds: Arrays) -> None:
        self._inputs = self._on_device(feeds)

    def launch(self) -> None:
        results = self._prepared.run(self._inputs)
        self._results = results if self._can_wait else self._on_host(results)

    def synchronize(self) -> None:
        if self._can_wait:
            self._prepared.synchronize()

    def outputs(self) -> Mapping[str, Any]:
        return self._named(self._on_host(self._results) if self._can_wait else self._results)

    def call(self, feeds: Arrays) -> Mapping[str, Any]:
        results = self._prepared.run(self._on_device(feeds))
        self.synchronize()
        return self._named(self._on_host(results))

    def profile(self) -> list[Message]:
        steps = self._prepared.profile(self._inputs) if hasattr(self._prepared, "profile") else ()
        return [
            timed_step(step["node"], step["ms"], step.get("operator"), step.get("kernel", ""))
            for step in steps
        ]

    def close(self) -> None:
        self._prepared = self._inputs = self._results = None

    def _on_device(self, feeds: Arrays) -> Any:
        arrays = [feeds[name] for name in self._task.inputs if name in feeds]
        return self._prepared.to_device(arrays) if hasattr(self._prepared, "to_device") else arrays

    def _on_host(self, results: Any) -> list[Any]:
        if hasattr(self._prepared, "to_host"):
            results = self._prepared.to_host(results)
        if isinstance(results, Mapping):
            results = [results.get(name) for name in self._task.outputs]
        elif hasattr(results, "__array__"):
            results = [results]
        elif isinstance(results, str) or not isinstance(results, Sequence):
            raise BackendError(f"run gave {results!r:.80}; it must give a list of arrays")
        # A lazy array is computed only now.
        return [np.asarray(each) if hasattr(each, "__array__") else each for each in results]

    def _named(self, results: list[Any]) -> Mapping[str, Any]:
        names = self._task.outputs
        if len(results) != len(names):
            cause = f"run gave {len(results)} outputs, and the model has {len(names)}"
            raise BackendError(f"{cause}; give one for each, in the graph's order")
        return dict(zip(names, results, strict=True))


class ModuleRuntime(Runtime):
    def __init__(self, task: Task) -> None:
        self._task, (name,) = task, task.program
        self._module = module = _import(name)
        self._options = dict(task.options)
        usual = "CUDA" if task.target == "cuda" else "CPU"
        is_able = getattr(module, "supports_device", lambda device: True)
        self._device = str(self._options.pop("device", usual if is_able(usual) else "CPU"))
        self.device = None if self._device == usual else self._device
        self.version = str((_has(module, "version") and module.version()) or _version_of(name))
        if _has(module, "default_options"):
            defaults = module.default_options(self._device, task.precision, task.threads)
            self._options = {**defaults, **self._options}
        elif task.precision != "fp32" and not task.options:
            fix = "give it `default_options`, or set the `options` that choose the precision"
            raise BackendError(f"nothing tells {name} to compute in {task.precision}; {fix}")

    def load(self, feeds: Arrays) -> Instance:
        path, module = self._task.model, self._module
        if _has(module, "prepare_file"):
            prepared = module.prepare_file(path, self._device, **self._options)
        else:
            model = importlib.import_module("onnx").load(path, format="protobuf")
            prepared = module.prepare(model, self._device, **self._options)
        if not _has(prepared, "run"):
            raise BackendError(f"prepare gave {prepared!r:.80}; it must give an object with `run`")
        return ModuleInstance(prepared, self._task, feeds)

    def call(self, instance: ModuleInstance, feeds: Arrays) -> Mapping[str, Any]:
        return instance.call(feeds)

    def profile(self, instance: ModuleInstance) -> list[Message]:
        return instance.profile()

    def code_files(self) -> set[str]:
        modules = (
            module
            for name, module in list(sys.modules.items())
            if name.partition(".")[0] not in (*sys.stdlib_module_names, "perfgate", "__main__")
        )
        files = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
        return super().code_files() | {file for file in files if isinstance(file, str)}


def open_runtime(task: Task, host: Host) -> Runtime:
    return ModuleRuntime(task)


def _import(name: str) -> Any:
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, folder)
    try:
        module = pkgutil.resolve_name(name)
    except ModuleNotFoundError as error:
        if name.startswith("perfgate."):
            fix = f"install perfgate's `{name.rpartition('.')[2]}` extra"
        elif re.split("[.:]", name)[0] == (error.name or "").partition(".")[0]:
            fix = "put it in the zoo's folder, or name its own in `env: {PYTHONPATH: src}`"
        else:
            fix = "install what the backend imports"
        other = "or set `python` to an interpreter that has it"
        raise BackendError(f"cannot import the backend: {error}; {fix}, {other}") from error
    if not (_has(module, "prepare") or _has(module, "prepare_file")):
        raise BackendError(f"{name} has no `prepare`; name the module or MODULE:CLASS that does")
    return module


def _has(holder: object, function: str) -> bool:
    return callable(getattr(holder, function, None))


def _version_of(name: str) -> str:
    """That of the module's package, as far as it tells."""
    package = name.replace(":", ".").partition(".")[0]
    version = getattr(sys.modules[package], "__version__", "")
    if not version:
        with suppress(ImportError):
            version = importlib.import_module("importlib.metadata").version(package)
    return f"{package} {version}".strip()
