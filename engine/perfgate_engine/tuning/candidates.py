"""The ways in which a step can be run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Call:
    """A step that is ready to run on any buffers with the right layout."""

    launch: Callable[[Sequence[int], int], None]
    """Takes the addresses of the inputs and then the output, and the address of the workspace."""
    workspace_bytes: int = 0
    detail: str = ""
    """What the library says that it is."""
    name: str = ""
    """Its family and variant."""


class Barred(Exception):
    """A variant that the precision or the options rule out. It is no candidate, so no failure."""


class Exhausted(Exception):
    """A family has no variant with this number, nor with any higher one."""


@dataclass(frozen=True)
class Family:
    """Numbered variants of one implementation, the likeliest first."""

    name: str
    code: str
    """Whatever, besides the step's problem, decides what the variants do."""
    labels: Sequence[str]
    build: Callable[[int], Call]
    quota: int
    """How many variants that work are enough."""
    prepare: Callable[[int], None] = lambda count: None
    """Starts building the first `count` variants in the background, where that is possible."""
    _calls: dict[int, Call] = field(default_factory=dict, init=False, compare=False)

    def call(self, number: int) -> Call:
        if number not in self._calls:
            name = f"{self.name}: {self.labels[number]}"
            self._calls[number] = replace(self.build(number), name=name)
        return self._calls[number]


def numbered(count: int) -> list[str]:
    return [f"#{number}" for number in range(count)]
