"""Why something gave no result."""

from dataclasses import field
from enum import StrEnum
from typing import Annotated

from perfgate.records.fields import NOT_STORED, record


class Trouble(StrEnum):
    """The kinds of failure that measuring treats in a way of their own."""

    OUT_OF_MEMORY = "out_of_memory"
    FULL_DISK = "full_disk"
    DEVICE = "device"
    MODEL = "model"  # the engine refuses it, and says why


@record
class Failure:
    """Why something gave no result: one line of `cause`, and the end of its raw `log`.

    `foreign_code` says that the side was stopped, since it would have run code that is not its own.
    `detail` is the cause without the name of an exception.
    """

    cause: str
    log: str = ""
    foreign_code: bool = False
    trouble: Annotated[Trouble | None, NOT_STORED] = field(default=None, compare=False)
    detail: Annotated[str, NOT_STORED] = field(default="", compare=False)
