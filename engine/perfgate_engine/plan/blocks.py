"""The order in which steps run, where some lie in a branch or a loop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from perfgate_engine.plan.views import View


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive steps that run if a boolean on the device has the wanted value."""

    flag: View
    wanted: bool = True
    repeats: bool = False
    """Whether the flag is read again after each pass."""


@dataclass(frozen=True)
class Course:
    """The steps of a plan or of one block, by their numbers."""

    block: Block | None
    parts: tuple["int | Course", ...]

    @staticmethod
    def of(within: Sequence[tuple[Block, ...]]) -> "Course":
        """From the blocks that each step lies in, outermost first."""

        def nested(block: Block | None, numbers: list[int], depth: int) -> Course:
            parts: list[int | Course] = []
            for inner, group in groupby(numbers, lambda number: within[number][depth : depth + 1]):
                own = list(group)
                parts += [nested(inner[0], own, depth + 1)] if inner else own
            return Course(block, tuple(parts))

        return nested(None, list(range(len(within))), 0)

    @property
    def numbers(self) -> list[int]:
        return [n for x in self.parts for n in (x.numbers if isinstance(x, Course) else [x])]

    @property
    def is_straight(self) -> bool:
        return not any(isinstance(part, Course) for part in self.parts)

    def walk(self, read_flag: Callable[[View], object]) -> Iterator[int]:
        """The steps of one run. The caller runs each before it asks for the next."""
        block = self.block
        while block is None or bool(read_flag(block.flag)) == block.wanted:
            for part in self.parts:
                yield from part.walk(read_flag) if isinstance(part, Course) else [part]
            if not (block and block.repeats):
                return

    def trace(self, run: Callable[[int], None], read_flag: Callable[[View], object]) -> list[int]:
        """The steps of one run. They are only run if that is the one way to tell."""
        if self.is_straight:
            return self.numbers
        numbers = []
        for number in self.walk(read_flag):
            run(number)
            numbers.append(number)
        return numbers
