"""What every part of one run shares: its target, its scratch folder and its progress display."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from perfgate.scratch import scratch_dir
from perfgate.system.environment import usable_cores
from perfgate.system.process import without_tokens
from perfgate.system.progress import Progress
from perfgate.system.sharing import Quota
from perfgate.system.target import Target, choose_target


@dataclass(frozen=True, kw_only=True)
class ReferenceSettings:
    """How `verify` may ask ONNX Runtime to compute the reference, if not in the usual way."""

    provider: str | None = None
    threads: int | None = None
    verbose: bool = False


@dataclass(frozen=True, kw_only=True)
class Workspace:
    """`environ` is what child processes start from, and holds no tokens.

    `tokens` are for perfgate's own downloads, and `whole_environ` only for masking secrets.
    `resources` are released when the run ends. Untimed work that keeps `cores` busy borrows them,
    which matters once the run `overlaps` its cases.
    """

    target: Target
    environ: Mapping[str, str]
    scratch: Path
    progress: Progress
    tokens: Mapping[str, str] = field(default_factory=dict, repr=False)
    whole_environ: Mapping[str, str] = field(default_factory=dict, repr=False)
    resources: ExitStack = field(default_factory=ExitStack)
    cores: Quota = field(default_factory=lambda: Quota(usable_cores()))
    overlaps: bool = False
    reference: ReferenceSettings = ReferenceSettings()

    @property
    def worker_environ(self) -> dict[str, str]:
        """`environ`, such that a worker in any folder imports the same libraries as perfgate.

        Workers end by SIGKILL, so their temporary files go where the run's end removes them.
        """
        environ = {**self.environ, "TMPDIR": str(self.scratch)}
        if paths := environ.get("PYTHONPATH"):
            absolute = (str(Path(path).absolute()) for path in paths.split(os.pathsep))
            environ["PYTHONPATH"] = os.pathsep.join(absolute)
        return environ


@contextmanager
def open_workspace(
    target_choice: str, environ: Mapping[str, str], progress: Progress
) -> Iterator[Workspace]:
    with ExitStack() as resources:
        scratch = resources.enter_context(scratch_dir())
        yield Workspace(
            target=choose_target(target_choice, environ),
            environ=without_tokens(environ),
            scratch=scratch,
            progress=progress,
            tokens={name: environ[name] for name in environ if name.startswith("PERFGATE_")},
            whole_environ=environ,
            resources=resources,
        )
