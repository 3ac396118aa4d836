"""Makes the dashboard's files: one page, its static files, and a data file for each series.

Data files are scripts, since a page that was opened from a folder may not fetch JSON. The page
loads only the case that it shows, so it opens as fast with years of history as with a week.
"""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib import resources
from pathlib import Path

import jinja2
import numpy as np
from numpy.typing import NDArray

from perfgate.judge.series import Series, Timeline
from perfgate.render import environment, figures
from perfgate.render.dashboard.folder import replace_site
from perfgate.render.dashboard.overview import CaseState, Overview, key_of, newest_steps, overviews

_STEPS_SHOWN = 20


def write_site(
    history: Sequence[Series], folder: Path, repository_url: str | None, branch: str | None
) -> None:
    """Commits link to their pages under `repository_url`, if there is one."""
    cases = overviews(history)
    timelines = dict.fromkeys(series.timeline for series in history)
    documents = {key_of(timeline): _timeline_data(timeline) for timeline in timelines}
    documents |= {case.key: _series_data(case) for case in cases}
    files = {f"data/perfgate-{key}.js": _script(key, each) for key, each in documents.items()}
    files |= _static_files()
    points = [point for timeline in timelines for point in timeline.points]
    states = Counter(case.state for case in cases)
    templates = environment().overlay(loader=jinja2.PackageLoader(__package__), autoescape=True)
    page = templates.get_template("index.html.j2").render(
        cases=cases,
        counts={state: states[state] for state in CaseState if states[state]},
        steps=newest_steps(cases, _STEPS_SHOWN),
        commits=len({point.commit or point.measured_at for point in points if not point.aside}),
        # In each address, so that a browser never joins this page with files that it kept.
        build=hashlib.sha256(b"".join(files.values())).hexdigest()[:12],
        repository_url=repository_url,
        branch=branch,
        figures=figures,
    )
    replace_site(folder, files | {"index.html": page.encode()})


def _timeline_data(timeline: Timeline) -> dict[str, object]:
    return {
        "commits": [point.commit for point in timeline.points],
        "names": [point.name for point in timeline.points],
        "seconds": [int(point.measured_at.timestamp()) for point in timeline.points],
        "asides": {at: point.aside for at, point in enumerate(timeline.points) if point.aside},
    }


def _series_data(case: Overview) -> dict[str, object]:
    series = case.series
    wrong = {at: next(iter(found.values())) for at, found in series.checks.wrong.items()}
    growing = {at: excess for at, excess in series.soaks.items() if excess}
    return {
        "timeline": key_of(series.timeline),
        "places": series.places.tolist(),
        "rates": _rounded(series.rates, digits=6),
        "margins": _rounded(series.margins, digits=2),
        "errors": _rounded(series.errors, digits=3),
        "errorLimit": series.rules.l2,
        "metrics": [
            {
                "name": rule.name,
                "values": _rounded(series.metrics[rule.name], digits=5),
                "limits": [bound for bound in (rule.min, rule.max) if bound is not None],
                "better": "lower" if rule.lower_is_better else "higher",
            }
            for rule in series.rules.metrics
        ],
        "threshold": series.rules.threshold,
        "problems": {"wrong": wrong, "broken": series.crashes, "growing": growing},
        "remarks": [asdict(remark) for remark in case.remarks],
        "marks": [asdict(mark) for mark in case.marks],
    }


def _rounded(values: NDArray[np.float64], digits: int) -> list[float | None]:
    spec = f".{digits}g"
    return [float(format(each, spec)) if math.isfinite(each) else None for each in values.tolist()]


def _script(key: str, document: Mapping[str, object]) -> bytes:
    return f'perfgateData["{key}"] = {json.dumps(document, separators=(",", ":"))};\n'.encode()


def _static_files() -> dict[str, bytes]:
    with resources.as_file(resources.files(__package__) / "static") as source:
        files = sorted(filter(Path.is_file, source.rglob("*")))
        return {f"static/{f.relative_to(source).as_posix()}": f.read_bytes() for f in files}
