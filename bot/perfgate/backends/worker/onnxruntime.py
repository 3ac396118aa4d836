"""ONNX Runtime in a worker: as a backend to be timed, and as the accuracy reference."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnxruntime

from perfgate.backends.worker.onnxruntime_profile import profile_session
from perfgate.backends.worker.providers import (
    CPU,
    ON_CUDA,
    TENSORRT,
    ProviderError,
    find_provider,
    has_cuda_graph,
    provider_chain,
    refuse_cpu_work,
    without_cuda_graph,
)
from perfgate.backends.worker.runtime import Host, Instance, Message, Runtime, Task
from perfgate.backends.worker.session_options import configure
from perfgate.system.arrays import Arrays, flatten_outputs, read_arrays, write_arrays
from perfgate.system.stacks import run_each

_VERBOSE = 0
_FLOATS = {"tensor(float16)": "float16", "tensor(float)": "float32", "tensor(double)": "float64"}
_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
# Earlier releases do not know the option.
_TF32_IS_OPTIONAL = (1, 18)


@dataclass(frozen=True)
class OrtOptions:
    """A zoo entry's `options` for this backend."""

    provider: str = CPU
    provider_options: Mapping[str, Any] = field(default_factory=dict)
    cpu_fallback: bool = False
    session_options: Mapping[str, Any] = field(default_factory=dict)
    config_entries: Mapping[str, Any] = field(default_factory=dict)


class OrtInstance:
    """Runs straight from NumPy's arrays, which the CPU's provider does not copy."""

    def __init__(self, session: Any, feeds: Arrays) -> None:
        self._session = session
        self._names = [output.name for output in session.get_outputs()]
        self._values: list[Any] = []
        self.feeds = feeds

    def write(self, feeds: Arrays) -> None:
        self.feeds = feeds

    def launch(self) -> None:
        self._values = self._session.run(None, self.feeds)

    def synchronize(self) -> None:
        """Nothing to wait for: `run` returns when the outputs are ready."""

    def outputs(self) -> dict[str, Any]:
        return dict(zip(self._names, self._values, strict=True))

    def call(self, feeds: Arrays) -> Mapping[str, Any]:
        return dict(zip(self._names, self._session.run(None, feeds), strict=True))

    def close(self) -> None:
        self._session = None


class BoundInstance(OrtInstance):
    """Binding an input copies it, once, to the device of the nodes that read it.

    A provider's CUDA graph keeps the addresses of its first run, so that run must be a bound one.
    """

    def __init__(self, session: Any, feeds: Arrays, options: OrtOptions) -> None:
        super().__init__(session, feeds)
        self._is_graph = has_cuda_graph(options.provider_options)
        card = int(options.provider_options.get("device_id", 0))
        self._device = ("cuda", card) if session.get_providers()[0] in ON_CUDA else ("cpu", 0)
        self._binding = session.io_binding()
        self._bound: dict[str, Any] = {}
        self.write(feeds)

    def write(self, feeds: Arrays) -> None:
        super().write(feeds)
        if self._is_graph and self._bound:
            for name, array in feeds.items():
                self._bound[name].update_inplace(array)
            return
        place = self._device if self._is_graph else ("cpu", 0)
        for name, array in feeds.items():
            self._bound[name] = onnxruntime.OrtValue.ortvalue_from_numpy(array, *place)
            self._binding.bind_ortvalue_input(name, self._bound[name])
        self._binding.synchronize_inputs()
        # Other inputs may give outputs of other shapes.
        for output in self._session.get_outputs():
            self._binding.bind_output(output.name, *self._device)

    def launch(self) -> None:
        self._session.run_with_iobinding(self._binding)

    def synchronize(self) -> None:
        self._binding.synchronize_outputs()

    def outputs(self) -> dict[str, Any]:
        kinds = {output.type for output in self._session.get_outputs()}
        if all(kind.startswith("tensor(") and kind != "tensor(string)" for kind in kinds):
            # The binding holds each name once.
            names = dict.fromkeys(output.name for output in self._session.get_outputs())
            return dict(zip(names, self._binding.copy_outputs_to_cpu(), strict=True))
        # A binding cannot copy back strings, sequences or maps.
        super().launch()
        return super().outputs()

    def call(self, feeds: Arrays) -> Mapping[str, Any]:
        if not self._is_graph:
            return super().call(feeds)
        self.write(feeds)
        self.launch()
        self.synchronize()
        return self.outputs()

    def close(self) -> None:
        self._binding = None
        super().close()


class OrtRuntime(Runtime):
    def __init__(self, task: Task) -> None:
        self._task = task
        self._options = _read_options(task.options)
        self._provider = find_provider(
            self._options.provider, onnxruntime.get_available_providers()
        )
        self.origin = str(Path(onnxruntime.__file__).parent)
        self.version = f"onnxruntime {onnxruntime.__version__}"

    def load(self, feeds: Arrays) -> Instance:
        given = self._options.provider_options
        if self._provider == CPU:
            return OrtInstance(self._open(given), feeds)
        if self._options.cpu_fallback:
            return BoundInstance(self._open(given), feeds, self._options)
        # Only a profile says where each node ran. Once it has ended, it costs nothing.
        with TemporaryDirectory() as folder:
            session = self._open(given, f"{folder}/placement")
            instance = BoundInstance(session, feeds, self._options)
            instance.launch()
            refuse_cpu_work(self._provider, json.loads(Path(session.end_profiling()).read_bytes()))
        return instance

    def call(self, instance: Any, feeds: Arrays) -> Mapping[str, Any]:
        outputs: Mapping[str, Any] = instance.call(feeds)
        return outputs

    def profile(self, instance: Any) -> list[Message]:
        open_session = partial(self._open, without_cuda_graph(self._options.provider_options))
        return profile_session(open_session, lambda session: session.run(None, instance.feeds))

    def _open(self, options: Mapping[str, Any], profile_prefix: str | None = None) -> Any:
        settings = _settings(self._task.threads, optimise=True)
        configure(settings, self._options.session_options, self._options.config_entries)
        if profile_prefix:
            settings.enable_profiling = True
            settings.profile_file_prefix = profile_prefix
        task = self._task
        return start_session(
            task.model, settings, self._provider, options, tf32=task.precision != "fp32"
        )


def open_runtime(task: Task, host: Host) -> Runtime:
    return OrtRuntime(task)


def write_references(
    model: str,
    threads: int,
    files: list[tuple[str, str, bool]],
    provider: str | None = None,
    verbose: bool = False,
) -> None:
    """Run the unoptimised model on each (inputs, outputs, is a stack) in `files`, in their order.

    An outputs file is whole once it exists.
    """
    settings = _settings(threads, optimise=False)
    if verbose:
        settings.log_severity_level = _VERBOSE
    provider = find_provider(provider or CPU, onnxruntime.get_available_providers())
    session = start_session(model, settings, provider, {}, tf32=False)
    call = OrtInstance(session, {}).call
    # The inputs were made for the file under test, whose floats may be of another width.
    types = {each.name: _FLOATS.get(each.type) for each in session.get_inputs()}
    for inputs, outputs, is_stack in files:
        given = read_arrays(Path(inputs)).items()
        feeds = {name: x.astype(types.get(name) or x.dtype, copy=False) for name, x in given}
        unfinished = Path(f"{outputs}.partial")
        write_arrays(
            unfinished, run_each(call, feeds) if is_stack else flatten_outputs(call(feeds))
        )
        unfinished.rename(outputs)


def nodes_run(model: str, folder: str, inputs: str) -> list[str]:
    """The names of the nodes that run; none if the model refuses the inputs.

    `folder` has the model's external data.
    """
    settings = _settings(1, optimise=False)
    settings.add_session_config_entry(_DATA_FOLDER, folder)
    with TemporaryDirectory() as scratch:
        settings.enable_profiling, settings.profile_file_prefix = True, f"{scratch}/nodes"
        session = start_session(Path(model).read_bytes(), settings, CPU, {}, tf32=False)
        try:
            session.run(None, read_arrays(Path(inputs)))
        except Exception:  # it has a class for each status, and they share no base
            session.end_profiling()
            return []
        events = json.loads(Path(session.end_profiling()).read_bytes())
    return [event["name"].removesuffix("_kernel_time") for event in events]


def _read_options(given: Mapping[str, Any]) -> OrtOptions:
    known = [each.name for each in fields(OrtOptions)]
    if unknown := [name for name in given if name not in known]:
        cause = f"the onnxruntime backend has no option {', '.join(unknown)}"
        raise ValueError(f"{cause}; it takes {', '.join(known)}")
    for name, value in given.items():
        default = getattr(OrtOptions(), name)
        if type(value) is not type(default):
            raise ValueError(f"cannot use {name}: {value}; write one such as {json.dumps(default)}")
    return OrtOptions(**given)


def _settings(threads: int, *, optimise: bool) -> Any:
    levels = onnxruntime.GraphOptimizationLevel
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = (
        levels.ORT_ENABLE_ALL if optimise else levels.ORT_DISABLE_ALL
    )
    # Without explicit counts it pins threads to cores, which floods the log in containers.
    settings.intra_op_num_threads = threads
    settings.inter_op_num_threads = 1
    return settings


def _release() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", onnxruntime.__version__)[:2]))


def start_session(
    model: str | bytes, settings: Any, provider: str, options: Mapping[str, Any], *, tf32: bool
) -> Any:
    """Left alone, ONNX Runtime swaps a provider that fails for the CPU, and only logs that."""
    if provider in ON_CUDA and hasattr(onnxruntime, "preload_dlls"):  # from release 1.21
        # It does not find by itself the CUDA libraries that were installed as wheels.
        onnxruntime.preload_dlls()
    if provider == TENSORRT and not tf32:
        # It has no option for this, and reads the variable once (microsoft/onnxruntime#26029).
        os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
    tf32 = tf32 or provider not in ON_CUDA or _release() < _TF32_IS_OPTIONAL
    chain = provider_chain(provider, options, onnxruntime.get_available_providers(), tf32=tf32)
    session = onnxruntime.InferenceSession(model, settings, providers=chain, enable_fallback=False)
    session.disable_fallback()  # for the releases that ignore that argument
    if provider not in session.get_providers():
        fix = "the log has the cause, most often a missing library or driver"
        raise ProviderError(f"{provider} did not start, and the CPU would take its place; {fix}")
    return session
