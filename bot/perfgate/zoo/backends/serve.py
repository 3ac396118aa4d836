"""`backend: {serve: ...}`."""

from collections.abc import Mapping

from perfgate.zoo.backends.spec import Options, ProgramSpec, in_folder
from perfgate.zoo.fields import Arguments
from perfgate.zoo.placeholders import placeholders_in


class ServeSpec(ProgramSpec):
    """A program of your own that keeps the model loaded, and answers lines of JSON."""

    serve: Arguments
    """The arguments that start it. {python} is filled."""

    @property
    def name(self) -> str:
        return "serve"

    def elsewhere(self, folder: str, values: Mapping[str, object]) -> "ServeSpec":
        return self.model_copy(update={"serve": in_folder(folder, self.serve)})

    @property
    def programs(self) -> tuple[tuple[str, ...], ...]:
        return (self.serve,)

    def is_told(self, name: str) -> bool:
        return name != "python" or name in placeholders_in(self.serve)

    def placeholders(self, options: Options, dims: Mapping[str, object]) -> tuple[str, ...]:
        return ("python",)
