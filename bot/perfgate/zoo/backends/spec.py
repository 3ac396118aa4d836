"""What perfgate can know of a backend from the zoo alone, before any of it runs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from perfgate.zoo.fields import Name, Section
from perfgate.zoo.precision import Precision

Options = Mapping[str, object]


class BackendSpec(Section):
    """The answers are those of a runtime that loads an ONNX file and keeps it loaded.

    `options` are always those of the model's entry.
    """

    needs_source: ClassVar[bool] = True
    reads_only_onnx: ClassVar[bool] = True
    # It holds a model between runs, so that two sides can take turns.
    stays_loaded: ClassVar[bool] = True
    # It is the runtime that every backend's outputs are compared with.
    computes_references: ClassVar[bool] = False
    # It compiles a plan of steps, and takes the engine's options for that.
    has_plan: ClassVar[bool] = False

    @property
    def name(self) -> str:
        """Its kind, as reports show it."""
        raise NotImplementedError

    @property
    def label(self) -> str:
        """What tells its cases from those of another backend, for the same model."""
        return self.name

    def written(self) -> object:
        """As a zoo spells it."""
        return self.name

    def elsewhere(self, folder: str, values: Mapping[str, object]) -> "BackendSpec":
        """For a zoo outside `folder`, which lacks the sizes that `values` has."""
        return self

    @property
    def needs_inputs(self) -> bool:
        """Whether it is given the model's inputs, or their shapes."""
        return True

    @property
    def gives_outputs(self) -> bool:
        return True

    @property
    def runs_any_model(self) -> bool:
        """Whether it gives the outputs of any file it is handed, such as a cut of the model."""
        return True

    @property
    def takes_stacks(self) -> bool:
        """Whether it runs in perfgate's own worker, which can go through many batches by itself."""
        return not self.programs

    @property
    def programs(self) -> tuple[tuple[str, ...], ...]:
        """The argument lists that it starts."""
        return ()

    @property
    def version_program(self) -> tuple[str, ...]:
        """One that prints its name and version, if it does not say them itself."""
        return ()

    @property
    def package(self) -> str | None:
        """The distribution that it imports from the side's interpreter, where that is known."""
        return None

    @property
    def may_import_packages(self) -> bool:
        """Whether it may run a library that the project's dependency files pin."""
        return self.package is not None

    @property
    def machine(self) -> str | None:
        """The card or processor that it names, for reports to show in place of the runner's."""
        return None

    def device_for(self, options: Options) -> str | None:
        """What it runs on, if the zoo says so."""
        return self.machine

    def ignores_gpu(self, options: Options) -> str | None:
        """Why it stays on the CPU whatever the target is, if it does."""
        return None

    def keeps_to_card(self, options: Options) -> bool:
        """Whether it is known, on a GPU runner, to compute on one card and nowhere else."""
        return False

    def device_id(self, options: Options) -> int | None:
        """CUDA's number for its card, if the options give one."""
        return None

    def computes_in(self, precision: Precision, options: Options) -> Precision:
        return precision

    def is_told(self, name: str) -> bool:
        """Whether a value reaches it, such as `python`, `batch`, `options.level` or a dimension."""
        return True

    def told_precision(self, precision: Precision, options: Options) -> object:
        """What it learns of a case's precision. Cases that agree in this run alike."""
        return precision if self.is_told("precision") else None

    def how_to_tell(self, name: str) -> str:
        """The edit for two cases that differ only in `name`, which does not reach it."""
        return f"keep one value of {name}"

    def placeholders(self, options: Options, dims: Mapping[str, object]) -> tuple[str, ...]:
        """The names that are filled in its `programs`."""
        return ()

    def idle_keys(self, options: Options) -> Iterator[tuple[str, str]]:
        """Yield each key of an entry that it has no use for, with the edit."""
        if not self.has_plan:
            yield "thresholds.steps", "remove it, since only the engine has a plan of steps"


class ProgramSpec(BackendSpec):
    """The user's own program, which is the first of `programs`."""

    device: Name | None = None
    """What it runs on, such as AMD MI300X, for reports to name."""

    reads_only_onnx = False

    def written(self) -> object:
        return self.model_dump(mode="json", exclude_defaults=True)

    @property
    def may_import_packages(self) -> bool:
        words = " ".join(self.programs[0]).split()
        return any("python" in word or word.endswith(".py") for word in words)

    @property
    def machine(self) -> str | None:
        return self.device


def in_folder(folder: str, arguments: Sequence[str]) -> tuple[str, ...]:
    return ("sh", "-c", 'cd "$0" && exec "$@"', folder, *arguments)
