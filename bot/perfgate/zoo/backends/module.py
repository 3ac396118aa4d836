"""`backend: {module: ...}`, and the backends that perfgate ships as such a module."""

import re
from typing import Annotated

from pydantic import AfterValidator

from perfgate.zoo.backends.spec import BackendSpec
from perfgate.zoo.fields import Name

_BUNDLED = "perfgate.backends.worker.modules."


def _import_name(text: str) -> str:
    if text.endswith(".py") or not re.fullmatch(r"(?!\d)\w+(\.\w+)*(:\w+(\.\w+)*)?", text):
        raise ValueError("write the name that `import` takes, such as my_engine.backend")
    return text


class ModuleSpec(BackendSpec):
    """A Python module that follows ONNX's onnx.backend."""

    module: Annotated[Name, AfterValidator(_import_name)]
    """Its name, as `import` takes it in the zoo's folder. MODULE:CLASS names a class in it."""

    @property
    def is_bundled(self) -> bool:
        return self.module.startswith(_BUNDLED)

    @property
    def name(self) -> str:
        return self.package if self.is_bundled else "module"

    @property
    def label(self) -> str:
        return self.package

    @property
    def package(self) -> str:
        return re.split(r"[.:]", self.module.removeprefix(_BUNDLED))[0]

    def written(self) -> object:
        return self.name if self.is_bundled else {"module": self.module}


def bundled(name: str) -> ModuleSpec:
    """The file `backends/worker/modules/NAME.py`, which imports the package of that name."""
    return ModuleSpec(module=_BUNDLED + name)
