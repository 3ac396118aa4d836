"""The version of an installed package, whichever build of it is installed."""

from contextlib import suppress
from functools import cache
from importlib import metadata


def package_version(package: str) -> str | None:
    """A build may have a name of its own: onnxruntime-gpu installs `onnxruntime`.

    The package is not imported, which would take seconds for some.
    """
    with suppress(metadata.PackageNotFoundError):
        if version := metadata.version(package):  # What an uninstall left behind has none.
            return version
    builds = (each for each in metadata.distributions() if _is_build_of(each, package))
    return next((build.version for build in builds), None)


def _is_build_of(distribution: metadata.Distribution, package: str) -> bool:
    return (distribution.name or "").lower().startswith(package) and any(
        file.parts == (package, "__init__.py") for file in distribution.files or ()
    )


@cache
def engine_version() -> str:
    """The embedded engine is released with perfgate."""
    return f"perfgate_engine {package_version('perfgate') or ''}".strip()
