"""The suite as a whole, in words: its line under the headline, and what to do about it."""

from perfgate.records import Overall, Report, SpeedStatus, Verdict
from perfgate.render import figures
from perfgate.render.escape import Quote

_SLOWER = "Make its cases as fast as they were, or accept the change if it is worth the time."
_IN_DOUBT = "Run it again, on a quieter machine or with a larger `--budget`, to settle its speed."
_ACCEPTED = "Nothing more is needed: a maintainer has accepted this."


def lines(report: Report, name: Quote = str) -> list[str]:
    """One for the worst runner, and one for each other whose suite is not green."""
    worst = [report.overall] if report.overall and report.overall.is_judged else []
    others = [each for each in flagged(report) if each not in worst]
    return [_line(each, report, name) for each in (*worst, *others)]


def flagged(report: Report) -> list[Overall]:
    return [each for each in report.overalls if each.verdict is not Verdict.PASS]


def next_steps(report: Report) -> list[str]:
    def step(overall: Overall) -> str:
        if overall.accepted:
            return _ACCEPTED
        return _SLOWER if overall.verdict is Verdict.FAIL else _IN_DOUBT

    return list(dict.fromkeys(map(step, flagged(report))))


def why(worst: Overall) -> str:
    """For one that is not green."""
    verb = "is" if worst.status is SpeedStatus.SLOWER else "may be"
    limit = f"{100 * worst.threshold:g}%"
    ending = ", which was accepted" if worst.accepted else ""
    return f"The suite as a whole {verb} more than {limit} slower{ending}"


def _line(overall: Overall, report: Report, name: Quote) -> str:
    cases = figures.counted(overall.cases, "case")
    cases += f" of {name(overall.zoo)}" if overall.zoo else ""
    cases += f" on {name(overall.runner)}" if len(report.runners) > 1 else ""
    if overall.same_code:
        return f"Overall no change: all {cases} run the same code."
    if overall.interval is None:
        return f"Overall {figures.percent(overall.change)} across {cases}, with no interval."
    low, high = overall.interval
    # The interval is lopsided where rows stopped early, and the line claims no more than it does.
    margin = max(overall.change - low, high - overall.change)
    spread, size = f"±{margin:.1%}", f"{abs(overall.change):.1%}"
    if overall.status is SpeedStatus.SLOWER and overall.change >= -overall.threshold:
        ending = ": an earlier attempt proved a larger drop, and the re-runs do not clear it"
    else:
        ending = ""
    if abs(overall.change) > margin:
        direction = "slower" if overall.change < 0 else "faster"
        return f"Overall {size} {direction} ({spread}) across {cases}{ending}."
    figure = f"{figures.percent(overall.change)} {spread}"
    return f"Overall no clear change ({figure}) across {cases}{ending}."
