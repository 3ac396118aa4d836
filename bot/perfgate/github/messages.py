"""The text of what is posted, each piece within GitHub's limit for it."""

import logging
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2

from perfgate.github.comment import MAX_BODY_BYTES
from perfgate.github.hidden import hide, seal_of
from perfgate.github.ledger import Ledger
from perfgate.github.packing import hide_ledger
from perfgate.github.strictness import to_review
from perfgate.judge import regressions
from perfgate.records import Report, Verdict
from perfgate.render import environment, render_markdown, why
from perfgate.render.wording import HEADLINES

MARKER_START = "<!-- perfgate"
MARKER = f"{MARKER_START} -->"
MAX_SUMMARY_BYTES = 2**20
_UNMEASURED_TITLE = "OK to merge: nothing to measure"
_OVERFLOW_TEXT = "<sub>perfgate keeps here the measurements that do not fit its report.</sub>"

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Message:
    """`title` is plain text for the gate. `overflow` are comments for the rest of a long ledger."""

    verdict: Verdict
    title: str
    comment: str
    overflow: tuple[str, ...] = ()
    red: tuple[str, ...] = ()

    @property
    def seal(self) -> str:
        return seal_of(self.comment, *self.overflow)


def verdict_message(report: Report, ledger: Ledger, url: str | None) -> Message:
    """What to post about the ledger's commit. `url` leads to the full report."""
    accepted = {(row.runner, row.id) for row in report.gated if row.accepted}
    state, *rest = hide_ledger(ledger, report)
    is_held = ledger.strict and report.verdict is Verdict.FAIL and to_review(report)
    reason = " ".join(report.problems) or why(report)
    footer = fill(
        "comment.md.j2",
        commit=ledger.commit,
        url=url,
        offer_accept=ledger.lost
        or is_held
        or any((each.runner, each.id) not in accepted for each in regressions(report)),
        offer_rerun=ledger.run_id and report.verdict is not Verdict.PASS,
    )
    return Message(
        verdict=report.verdict,
        title=f"{HEADLINES[report.kind, report.verdict]}: {reason}",
        comment=fit(report, url, before=f"{MARKER}\n", after=f"{footer}\n{state}"),
        overflow=tuple(
            f"{overflow_marker(number)}\n{_OVERFLOW_TEXT}\n\n{line}"
            for number, line in enumerate(rest, 1)
        ),
        red=ledger.red_marks(report),
    )


def unmeasured_message(ledger: Ledger, url: str | None) -> Message:
    """The same, for a commit that changes only ignored paths."""
    text = fill("unmeasured.md.j2", title=_UNMEASURED_TITLE)
    footer = fill(
        "comment.md.j2", commit=ledger.commit, url=url, offer_accept=False, offer_rerun=False
    )
    return Message(
        verdict=Verdict.PASS,
        title=_UNMEASURED_TITLE,
        comment=f"{MARKER}\n{text}{footer}\n{hide(ledger)}",
    )


def overflow_marker(number: int) -> str:
    return f"{MARKER_START}:more:{number} -->"


def fit(report: Report, url: str | None, *, before: str = "", after: str = "") -> str:
    """The report between two texts, shortened so that all three fit one body."""
    room = MAX_BODY_BYTES - len(f"{before}{after}".encode())
    return before + render_markdown(report, max_bytes=room, full_report_url=url) + after


def write_summary(path: Path | None, report: Report, url: str | None) -> bool:
    """Append to the job summary, which needs no token. `url` leads to the reports themselves."""
    if path is None:
        return False
    try:
        with path.open("ab") as summary:
            room = max(MAX_SUMMARY_BYTES - summary.tell(), 0)
            summary.write(render_markdown(report, max_bytes=room, full_report_url=url).encode())
    except OSError as error:
        log.warning("could not write the job summary %s: %s", path, error.strerror)
        return False
    return True


def fill(template: str, **values: object) -> str:
    return _templates().get_template(template).render(values)


@cache
def _templates() -> jinja2.Environment:
    return environment().overlay(loader=jinja2.PackageLoader("perfgate.github"))
