"""Runs a program that a zoo names: a build, an export or a benchmark. It gets no token."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from perfgate.logs import find_cause
from perfgate.system.failure import SideError
from perfgate.system.process import LOG_LIMIT_BYTES, Child, Search, describe_exit, was_killed

_METER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("meter.py")))


@dataclass(frozen=True)
class Printed:
    stdout: str
    stderr: str
    peak_bytes: int | None = None

    @property
    def log(self) -> str:
        return "\n".join(filter(None, (self.stdout[-LOG_LIMIT_BYTES:].rstrip(), self.stderr)))


def run_program(
    argv: Sequence[str],
    *,
    noun: str,
    folder: Path,
    environ: Mapping[str, str],
    timeout_s: float | None,
    find_failure: Search | None = None,
    peak_file: Path | None = None,
) -> Printed:
    """Raises SideError, which calls the program `noun`, unless it ends in time with status 0.

    A line that `find_failure` gives is a failure too, however much is printed after it. With a
    `peak_file` to pass it through, the peak memory of the program's largest process is measured.
    """
    if peak_file:
        peak_file.write_text("")
    try:
        child = Child(
            [*_METER, str(peak_file), *argv] if peak_file else argv,
            cwd=folder,
            environ={**environ, "PWD": str(folder)},
            own_stdout=True,
            search=find_failure,
        )
    except OSError as error:
        raise _cannot_start(argv[0], error.strerror) from error
    with child:
        status = child.wait(timeout_s)
    noted = peak_file.read_text() if peak_file else ""
    if noted and not noted.isdigit():
        raise _cannot_start(argv[0], noted)
    printed = Printed(child.stdout.text(), child.log.text(), int(noted) if noted else None)
    if status is None:
        raise SideError(f"{noun} timed out after {timeout_s:g} s", log=printed.log)
    if status != 0:
        said = f": {find_cause(printed.log)}" if printed.log.strip() else ""
        raise SideError(
            f"{noun} {describe_exit(status)}{said}", log=printed.log, killed=was_killed(status)
        )
    if failed := child.stdout.found or child.log.found:
        raise SideError(f"{noun} printed {failed}", log=printed.log)
    return printed


def _cannot_start(program: str, cause: str | None) -> SideError:
    fix = "it must be an executable file, on PATH or relative to the zoo"
    return SideError(f"cannot start {program}: {cause}; {fix}")
