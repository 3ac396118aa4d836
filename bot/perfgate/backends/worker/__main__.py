"""Starts a worker: `python __main__.py REQUEST_FD REPLY_FD`."""

import importlib.util
import sys
from pathlib import Path


def _import_own_package() -> None:
    """Import perfgate from beside this file, whatever else the interpreter's path offers.

    Adding the enclosing folder to the path would expose every library installed next to it.
    """
    location = Path(__file__).resolve().parents[2] / "__init__.py"
    spec = importlib.util.spec_from_file_location("perfgate", location)
    if spec is None or spec.loader is None:
        raise ImportError(f"cannot load {location}")
    sys.modules["perfgate"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)


if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036 (a zoo's `python` may be any interpreter)
        sys.exit("error: a worker needs Python 3.10 or later")
    # Python puts a script's folder on the path, where its modules would hide others of their names.
    sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).resolve().parent]
    _import_own_package()
    from perfgate.backends.worker.loop import serve

    serve(request_fd=int(sys.argv[1]), reply_fd=int(sys.argv[2]))
