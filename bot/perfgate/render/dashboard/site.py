"""Writes the dashboard's files: one page, its static files, and a data file for each series.

Data files are scripts, since a page that was opened from a folder may not fetch JSON. The page
loads only the case that it shows, so it opens as fast with years of history as with a week.
"""

import json
import math
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib import resources
from pathlib import Path

import jinja2
import numpy as np
from numpy.typing import NDArray

from perfgate.errors import RunError
from perfgate.files import make_ignored_dir, write_atomically
from perfgate.judge.series import Series, Timeline
from perfgate.render import figures
from perfgate.render.dashboard.overview import Overview, key_of, newest_steps, overviews

_STEPS_SHOWN = 20
_DATA_PREFIX = "perfgate-"


def write_site(history: Sequence[Series], folder: Path, repository_url: str | None) -> None:
    """Commits link to their pages under `repository_url`, if there is one."""
    cases = overviews(history)
    timelines = list(dict.fromkeys(series.timeline for series in history))
    documents = {key_of(timeline): _timeline_data(timeline) for timeline in timelines}
    try:
        make_ignored_dir(folder)
        (folder / "data").mkdir(exist_ok=True)
        for stale in folder.glob(f"data/{_DATA_PREFIX}*.js"):
            stale.unlink()
        for key, document in documents.items():
            _write_data(folder, key, document)
        for case in cases:
            _write_data(folder, case.key, _series_data(case))
        _copy_static(folder / "static")
        (folder / ".nojekyll").touch()
        write_atomically(folder / "index.html", _page(cases, timelines, repository_url))
    except OSError as error:
        raise RunError(
            f"cannot write the dashboard to {folder}: {error.strerror}; choose another --out"
        ) from error


def _page(
    cases: Sequence[Overview], timelines: Sequence[Timeline], repository_url: str | None
) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        undefined=jinja2.StrictUndefined,
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    points = [point for timeline in timelines for point in timeline.points]
    return templates.get_template("index.html.j2").render(
        cases=cases,
        steps=newest_steps(cases, _STEPS_SHOWN),
        commits=len({point.commit or point.measured_at for point in points}),
        updated_at=max((point.measured_at for point in points), default=None),
        repository_url=repository_url,
        figures=figures,
    )


def _timeline_data(timeline: Timeline) -> dict[str, object]:
    return {
        "commits": [point.commit for point in timeline.points],
        "seconds": [int(point.measured_at.timestamp()) for point in timeline.points],
    }


def _series_data(case: Overview) -> dict[str, object]:
    series = case.series
    return {
        "timeline": key_of(series.timeline),
        "places": series.places.tolist(),
        "rates": _rounded(series.rates, digits=5),
        "margins": _rounded(series.margins, digits=2),
        "errors": _rounded(series.errors, digits=3),
        "errorLimit": series.rules.l2,
        "threshold": series.rules.threshold,
        "problems": series.problems,
        "marks": [asdict(mark) for mark in case.marks],
    }


def _rounded(values: NDArray[np.float64], digits: int) -> list[float | None]:
    spec = f".{digits}g"
    return [float(format(each, spec)) if math.isfinite(each) else None for each in values.tolist()]


def _write_data(folder: Path, key: str, document: Mapping[str, object]) -> None:
    content = json.dumps(document, separators=(",", ":"))
    script = f'perfgateData["{key}"] = {content};\n'
    (folder / "data" / f"{_DATA_PREFIX}{key}.js").write_text(script, encoding="ascii")


def _copy_static(target: Path) -> None:
    """Contents only: installed files may be read-only, and the next build must replace these."""
    with resources.as_file(resources.files(__package__) / "static") as source:
        for file in filter(Path.is_file, source.rglob("*")):
            copy = target / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
