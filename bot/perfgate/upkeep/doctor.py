"""Finds out what works on this machine, by trying it.

Each probe imports what it needs, so that a broken library is one finding and not the end.
"""

import platform
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from importlib import import_module, metadata
from pathlib import Path

from perfgate.cache import cache_dir
from perfgate.errors import PerfgateError, RunError
from perfgate.sides.revisions import Refs, find_base
from perfgate.system.git import find_repository
from perfgate.system.progress import Progress
from perfgate.system.target import Target, choose_target

_CORE_LIBRARIES = ("numpy", "onnx", "onnxruntime")
_ZOO_LIBRARIES = ("torch", "torchvision", "timm", "transformers", "onnxscript")
_REINSTALL = "reinstall perfgate: in its clone, run `pip install --force-reinstall .`"


class Health(StrEnum):
    """What is `absent` is needed only by some users."""

    OK = "ok"
    ABSENT = "absent"
    BROKEN = "broken"


@dataclass(frozen=True)
class ProbeResult:
    """Unless all is well, `detail` ends with the fix."""

    state: Health
    detail: str


def examine_machine(
    zoo: Path, environ: Mapping[str, str], progress: Progress
) -> Iterator[tuple[str, ProbeResult]]:
    """Each subject with its finding, as soon as that is known."""
    probes: dict[str, Callable[[], ProbeResult]] = {
        "install": _probe_install,
        "cache": _probe_cache,
        "git": partial(_probe_git, zoo.absolute().parent, environ),
        "git-lfs": partial(_probe_lfs, environ),
        "zoo": partial(_probe_zoo, zoo),
        "runners": partial(_probe_runners, zoo.absolute().parent),
        "recipes": _probe_recipes,
        "cpu": partial(_probe_target, Target.CPU, environ, progress),
        "cuda": partial(_probe_gpu, environ, progress),
    }
    for subject, probe in probes.items():
        try:
            finding = probe()
        except PerfgateError as error:
            finding = ProbeResult(Health.BROKEN, error.message)
        except ImportError as error:
            finding = ProbeResult(Health.BROKEN, f"{error}; {_REINSTALL}")
        except OSError as error:
            finding = ProbeResult(Health.BROKEN, f"{error}; check the disk and its permissions")
        yield subject, finding


def _probe_install() -> ProbeResult:
    versions = {"perfgate": metadata.version("perfgate"), "Python": platform.python_version()}
    return _listing(versions | {name: import_module(name).__version__ for name in _CORE_LIBRARIES})


def _probe_cache() -> ProbeResult:
    try:
        models = cache_dir("models")
        with tempfile.TemporaryFile(dir=models, buffering=0) as file:
            file.write(b"a full disk refuses this")
    except OSError as error:
        fix = "free some space, or point XDG_CACHE_HOME at a folder that can be written"
        raise RunError(f"{error}; {fix}") from error
    free_gib = shutil.disk_usage(models).free / 2**30
    return ProbeResult(Health.OK, f"{models.parent}, with {free_gib:,.1f} GiB free")


def _probe_git(folder: Path, environ: Mapping[str, str]) -> ProbeResult:
    if not shutil.which("git", path=environ.get("PATH")):
        raise RunError("git is missing, so no change has a base; install it")
    repository = find_repository(folder, environ)
    if repository is None or (head := repository.resolve("HEAD")) is None:
        cause = "no commit here, so `check` compares the files with themselves"
        return ProbeResult(Health.ABSENT, f"{cause}; run it in a git repository that has one")
    base = find_base(repository, repository.commit(head), Refs())
    return ProbeResult(Health.OK, f"the base is {base[:7]} {repository.commit(base).subject}")


def _probe_lfs(environ: Mapping[str, str]) -> ProbeResult:
    if program := shutil.which("git-lfs", path=environ.get("PATH")):
        return ProbeResult(Health.OK, program)
    return ProbeResult(Health.ABSENT, "install git-lfs if your models are kept in Git LFS")


def _probe_zoo(path: Path) -> ProbeResult:
    from perfgate.render.figures import counted
    from perfgate.zoo import load_zoo, select_cases

    if not path.exists():
        return ProbeResult(Health.ABSENT, f"there is no {path}; `perfgate init` writes one")
    cases = select_cases(load_zoo(path))
    return ProbeResult(Health.OK, f"{path} runs {counted(len(cases), 'case')} by default")


def _probe_runners(folder: Path) -> ProbeResult:
    from perfgate.workflow_settings import HOSTED_GPU_ADVICE, SETTINGS_PATH, find_settings

    root = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)
    settings = find_settings(lambda at: (root / at).read_bytes() if (root / at).exists() else None)
    if settings is None:
        cause = f"there is no {SETTINGS_PATH}, so the workflows use one hosted CPU"
        return ProbeResult(Health.ABSENT, f"{cause}; {HOSTED_GPU_ADVICE}")
    if hosted := [runner.name for runner in settings.runners if runner.may_be_hosted_gpu]:
        cause = f"{', '.join(hosted)} wants a GPU and lacks the label self-hosted"
        return ProbeResult(Health.ABSENT, f"{cause}; {HOSTED_GPU_ADVICE}")
    return ProbeResult(
        Health.OK, ", ".join(f"{each.name} ({each.target})" for each in settings.runners)
    )


def _probe_recipes() -> ProbeResult:
    try:
        return _listing({name: metadata.version(name) for name in _ZOO_LIBRARIES})
    except metadata.PackageNotFoundError as error:
        fix = "in perfgate's clone, run `pip install '.[zoo]'`"
        return ProbeResult(Health.ABSENT, f"some need {error.name} from the zoo extra: {fix}")


def _probe_gpu(environ: Mapping[str, str], progress: Progress) -> ProbeResult:
    if choose_target("auto", environ) is Target.CPU:
        fix = "with a card, install its driver and check CUDA_VISIBLE_DEVICES"
        return ProbeResult(Health.ABSENT, f"no NVIDIA device is visible, so the CPU is used; {fix}")
    return _probe_target(Target.CUDA, environ, progress)


def _probe_target(target: Target, environ: Mapping[str, str], progress: Progress) -> ProbeResult:
    from perfgate.upkeep.sample import verify_sample

    device = verify_sample(target, environ, progress)
    return ProbeResult(Health.OK, f"a small model agrees with ONNX Runtime on {device}")


def _listing(versions: Mapping[str, str]) -> ProbeResult:
    return ProbeResult(
        Health.OK, ", ".join(f"{name} {version}" for name, version in versions.items())
    )
