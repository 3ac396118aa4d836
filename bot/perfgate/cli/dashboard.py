"""`perfgate dashboard`: the store's history as a static site."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from perfgate.cli import options
from perfgate.cli.terminal import show, warn
from perfgate.errors import UsageError

_DEFAULT_OUT = Path("reports/dashboard")


def dashboard(
    location: options.StoreOption = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the site goes.")] = _DEFAULT_OUT,
    repo_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The repository that commits link to, if not origin."),
    ] = None,
    zoo: options.ZooOption = options.DEFAULT_ZOO,
    branch: options.BranchOption = None,
) -> None:
    """Write every case's rate and error over commits as a static site.

    The site opens from its folder, with no network, and on GitHub Pages.
    """
    from perfgate.jobs.lineages import stored_lineage
    from perfgate.render.dashboard.overview import ancestry_warning
    from perfgate.render.dashboard.site import write_site
    from perfgate.render.figures import counted
    from perfgate.store import open_store
    from perfgate.store.history import read_history

    options.check_out(out)
    address = _repository_address(repo_url, zoo.parent, os.environ)
    with open_store(location, zoo.parent, os.environ) as store:
        lineage = stored_lineage(store, zoo.parent, os.environ, branch)
        history = read_history(store, lineage)
    for line in store.skipped:
        warn(line)
    if not history:
        warn(f"{location or 'The store'} has no runs yet; perfgate baseline refresh adds one.")
    if doubt := ancestry_warning(history, lineage):
        warn(doubt)
    write_site(history, out, address, lineage.branch)
    show(f"Dashboard of {counted(len(history), 'case')}: {out / 'index.html'}")


def _repository_address(given: str | None, folder: Path, environ: Mapping[str, str]) -> str | None:
    from perfgate.render.dashboard.links import web_address
    from perfgate.system.git import find_repository

    if given:
        if address := web_address(given):
            return address
        raise UsageError("cannot use that --repo-url; write it as https://HOST/OWNER/NAME")
    if name := environ.get("GITHUB_REPOSITORY"):
        return web_address(f"{environ.get('GITHUB_SERVER_URL') or 'https://github.com'}/{name}")
    repository = find_repository(folder, environ)
    origin = repository.setting("remote.origin.url") if repository else None
    return web_address(origin) if origin else None
