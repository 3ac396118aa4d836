"""`backend: {serve: ...}`."""

from collections.abc import Mapping

from perfgate.zoo.backends.spec import BackendSpec, Options, in_folder, runs_python
from perfgate.zoo.fields import Arguments, Name
from perfgate.zoo.placeholders import placeholders_in


class ServeSpec(BackendSpec):
    """A program of your own that keeps the model loaded, and answers lines of JSON."""

    serve: Arguments
    """The arguments that start it. {python} is filled."""
    device: Name | None = None
    """What the program runs on, such as AMD MI300X, for reports to name."""

    @property
    def name(self) -> str:
        return "serve"

    def written(self) -> object:
        return self.model_dump(mode="json", exclude_defaults=True)

    def elsewhere(self, folder: str, values: Mapping[str, object]) -> "ServeSpec":
        return self.model_copy(update={"serve": in_folder(folder, self.serve)})

    @property
    def reads_only_onnx(self) -> bool:
        return False

    @property
    def programs(self) -> tuple[tuple[str, ...], ...]:
        return (self.serve,)

    @property
    def may_import_packages(self) -> bool:
        return runs_python(self.serve)

    @property
    def machine(self) -> str | None:
        return self.device

    def is_told(self, name: str) -> bool:
        return name != "python" or name in placeholders_in(self.serve)

    def placeholders(self, options: Options, dims: Mapping[str, object]) -> tuple[str, ...]:
        return ("python",)
