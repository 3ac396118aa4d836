"""The `perfgate` program: its commands, and how errors and signals become exit codes."""

import signal
import sys
import time
import traceback
from typing import Annotated

import typer

from perfgate.cli.baseline import baseline
from perfgate.cli.bench import bench
from perfgate.cli.bisect import bisect
from perfgate.cli.cache import cache
from perfgate.cli.calibrate import calibrate
from perfgate.cli.check import check
from perfgate.cli.compare import compare
from perfgate.cli.compile import compile_
from perfgate.cli.dashboard import dashboard
from perfgate.cli.doctor import doctor
from perfgate.cli.export import export
from perfgate.cli.init import init
from perfgate.cli.publish import publish
from perfgate.cli.sweep import sweep
from perfgate.cli.terminal import show, warn
from perfgate.cli.verify import verify
from perfgate.errors import PerfgateError, RunError

# What typer makes of a KeyboardInterrupt.
_TYPER_INTERRUPTED = 130
# A runner that cancels a job sends a second signal 7.5 s after the first.
_CLEANUP_S = 7.0

# Plain help: drawing it with rich takes longer than all the rest of `--help`.
app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(check)
app.add_typer(baseline, name="baseline")
app.command()(sweep)
app.command()(publish)
app.command()(verify)
app.command()(bench)
app.command("compile")(compile_)
app.command()(compare)
app.command()(export)
app.command()(init)
app.command()(bisect)
app.command()(calibrate)
app.command()(dashboard)
app.command()(doctor)
app.add_typer(cache, name="cache")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        show(f"perfgate {version('perfgate')}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
    debug: Annotated[
        bool, typer.Option("--debug", help="Show tracebacks. Also works after the command.")
    ] = False,
) -> None:
    """Tell whether a change made an ONNX model slower or wrong."""


def main() -> None:
    # Taken out here, so that every command accepts it without declaring it.
    arguments = [argument for argument in sys.argv[1:] if argument != "--debug"]
    debug = "--debug" in sys.argv[1:]
    _interrupt_on_signals()
    try:
        app(arguments, prog_name="perfgate")
    except (SystemExit, KeyboardInterrupt) as stop:
        if isinstance(stop, SystemExit) and stop.code != _TYPER_INTERRUPTED:
            raise
        warn("perfgate: interrupted")
        sys.exit(RunError.exit_code)
    except Exception as error:
        failure = _explain(error)
        if debug:
            warn(traceback.format_exc() + failure.log)
        warn(f"perfgate: {failure.message}")
        sys.exit(failure.exit_code)


def _explain(error: Exception) -> PerfgateError:
    if isinstance(error, PerfgateError):
        return error
    if isinstance(error, OSError) and error.strerror:
        return RunError(f"{error.filename}: {error.strerror}" if error.filename else error.strerror)
    cause = " ".join(str(error).split())
    return RunError(f"unexpected {type(error).__name__}: {cause}; --debug shows where")


def _interrupt_on_signals() -> None:
    """Make every request to stop a KeyboardInterrupt, and let no repeat cut the cleanup short."""
    deaf_until = 0.0

    def interrupt(signal_number: int, frame: object) -> None:
        nonlocal deaf_until
        if time.monotonic() >= deaf_until:
            deaf_until = time.monotonic() + _CLEANUP_S
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
