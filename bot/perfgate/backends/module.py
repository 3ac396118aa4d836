"""A Python module that follows `onnx.backend`, as a backend."""

from dataclasses import replace

from perfgate.backends.changed_files import may_use_changed_files
from perfgate.backends.in_worker import WorkerBackend, names_in, task_of
from perfgate.backends.launch import Launch
from perfgate.backends.project_code import project_code
from perfgate.backends.protocol import Code
from perfgate.zoo import ModuleSpec


class ModuleBackend(WorkerBackend):
    def __init__(self, launch: Launch) -> None:
        spec = launch.subject.backend
        assert isinstance(spec, ModuleSpec)
        self._is_bundled = spec.is_bundled
        inputs, outputs = names_in(launch.subject.model.path)
        task = task_of(launch, "module")
        super().__init__(
            launch, replace(task, program=(spec.module,), inputs=inputs, outputs=outputs)
        )

    def code(self) -> Code:
        subject = self.subject
        code = project_code(subject, self._call("code_files"), sees_imports=True)
        if self._is_bundled and not subject.case.entry.setup:
            # It reads no file of the project but those that the zoo names.
            return replace(code, is_whole=not may_use_changed_files(subject))
        return code
