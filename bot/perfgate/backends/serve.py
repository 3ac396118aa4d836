"""The user's long-lived program as a backend. A worker starts it and speaks to it."""

import os
import sys
from contextlib import ExitStack
from dataclasses import replace

from perfgate.backends.in_worker import WorkerBackend, names_in, task_of
from perfgate.backends.launch import Launch
from perfgate.backends.project_code import project_code
from perfgate.backends.protocol import Code
from perfgate.sides.own_code import as_own
from perfgate.system.failure import SideError, TimedOutError
from perfgate.zoo.placeholders import fill_placeholders


class ServeBackend(WorkerBackend):
    def __init__(self, launch: Launch) -> None:
        subject, workspace = launch.subject, launch.workspace
        (command,), (inputs, outputs) = subject.backend.programs, names_in(subject.model.path)
        environ = {**workspace.environ, **launch.variables}
        with as_own(subject.side, command, environ, workspace) as (argv, _), ExitStack() as undo:
            self._argv = fill_placeholders(argv, {"python": subject.python or sys.executable})
            task = task_of(launch, "serve")
            task = replace(task, program=tuple(self._argv), inputs=inputs, outputs=outputs)
            super().__init__(launch, task, own_python=False)
            undo.callback(self.close)
            try:
                self._open()
            except TimedOutError as error:
                fix = "end each answer with a newline, and flush stdout"
                cause = f"the program did not answer `version`, and {error}; {fix}"
                raise SideError(cause, log=error.failure.log) from error
            undo.pop_all()

    def code(self) -> Code:
        """A script is among the arguments, and its interpreter among the loaded files."""
        subject = self.subject
        named = (subject.side.checkout.folder / word for word in self._argv)
        files = [*self._call("code_files"), *filter(os.path.isfile, map(str, named))]
        code = project_code(subject, files, sees_imports=False)
        # A file of the program's own format is not what the model's hash covers.
        return code if subject.model.is_loaded else replace(code, is_whole=False)
