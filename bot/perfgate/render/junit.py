"""A report as JUnit XML: a suite for each runner, and a test for each case."""

import re
from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from perfgate.judge.overall import explain_overall
from perfgate.judge.rows import explain_row
from perfgate.logs import clean_log, printable
from perfgate.records import CaseResult, Overall, Report, SpeedStatus, Verdict
from perfgate.render import figures, overall, wording

JUNIT_START = r'<\?xml .*\s*<testsuites name="perfgate"'
# The only characters that XML forbids and `printable` keeps.
_NOT_XML = re.compile("[\ufffe\uffff]")


def render_junit(report: Report) -> bytes:
    """Something fails in it exactly if the verdict is `fail`. What needs a look is skipped."""
    root = Element("testsuites", name="perfgate")
    if report.problems:
        _add_suite(root, "perfgate", [_problem_test(problem) for problem in report.problems])
    for runner in dict.fromkeys(row.runner for row in report.cases):
        tests = [_case_test(row) for row in report.cases if row.runner == runner]
        tests += [_overall_test(each) for each in overall.flagged(report) if each.runner == runner]
        _add_suite(root, runner, tests)
    _count_tests(root)
    ElementTree.indent(root)
    xml: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return xml + b"\n"


def _add_suite(root: Element, name: str, tests: Sequence[Element]) -> None:
    suite = SubElement(root, "testsuite", name=_legal(name))
    suite.extend(tests)
    _count_tests(suite)


def _count_tests(element: Element) -> None:
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for attribute, tag in tags.items():
        element.set(attribute, str(len(element.findall(f".//{tag}"))))


def _problem_test(problem: str) -> Element:
    test = Element("testcase", classname="perfgate", name=_legal(problem))
    SubElement(test, "error", message=_legal(problem))
    return test


def _overall_test(whole: Overall) -> Element:
    test = Element("testcase", classname=_legal(whole.runner), name=_legal(whole.id))
    tag = "failure" if whole.verdict is Verdict.FAIL else "skipped"
    SubElement(test, tag, message=explain_overall(whole))
    return test


def _case_test(row: CaseResult) -> Element:
    test = Element("testcase", classname=_legal(row.runner), name=_legal(row.id))
    speed, message = row.speed, _legal(explain_row(row))
    if row.verdict is Verdict.FAIL and row.rules.gate:
        tag = "error" if speed.status is SpeedStatus.ERROR else "failure"
        log = clean_log(speed.failure.log) if speed.failure else ""
        SubElement(test, tag, message=message).text = _legal(log) or message
    elif row.verdict is not Verdict.PASS:
        SubElement(test, "skipped", message=message)
    rates = f"{figures.rate(speed.rate_head)} against {figures.rate(speed.rate_base)} inferences/s"
    outcome = f"{wording.speed_words(row)}, {rates} ({figures.difference(speed)})"
    SubElement(test, "system-out").text = f"Speed: {outcome}. Accuracy: {row.accuracy.status}."
    return test


def _legal(text: str) -> str:
    return _NOT_XML.sub("", printable(text))
