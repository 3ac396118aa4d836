"""Engines that change as an instance gets older, for the worse and harmlessly."""

import pytest
from onnx import helper

from tests.e2e import models

pytestmark = pytest.mark.integration

# A run takes a millisecond, so that timing alone leaves an instance under 1,500 calls old.
ENGINE = """
import collections, time

import numpy as np


class Prepared:
    age, kept, recent, known = 0, [], collections.deque(maxlen=3000), {{}}

    def __init__(self, model):
        self.operator = model.graph.node[0].op_type

    def compute(self, x, seconds=0.001):
        end = time.perf_counter() + seconds
        y = np.tanh(x) if self.operator == "Tanh" else -x
        while time.perf_counter() < end:
            pass
        return y

    def run(self, inputs):
        self.age += 1
        (x,), y = inputs, None
        {}
        self.last = self.compute(x) if y is None else y
        return [self.last]


def prepare(model, device):
    return Prepared(model)
"""
ENTRY = {"name": "m", "source": "m.onnx", "backend": {"module": "toy"}, "threshold": "50%"}
SLOWS = "if self.age > 1800: time.sleep(0.003)"
GOES_WRONG = "if self.age > 2048: y = -self.compute(x)"
RAISES = "assert self.age < 2048, 'out of handles'"


def one(operator):
    return models.model([helper.make_node(operator, ["x"], ["y"])], shape=("batch", 2048))


def check(project, head, *arguments, base="pass", entries=(ENTRY,)):
    project.write("m.onnx", one("Tanh"))
    project.write("toy.py", ENGINE.format(base))
    project.zoo(*entries)
    project.branch()
    project.write("toy.py", ENGINE.format(head))
    return project.check(*arguments)


def exceeded(checked, name="m"):
    return [each["cost"] for each in checked.row(name)["costs"] if each["status"] == "exceeded"]


@pytest.mark.parametrize(
    "fault",
    [
        GOES_WRONG,
        "if self.age > 2048: self.compute(x); y = self.last",
        "if self.age % 1024 == 0: y = 0 * self.compute(x)",
    ],
    ids=["for good", "by keeping its last outputs", "in one call of 1,024"],
)
def test_an_engine_that_goes_wrong_with_age_is_red(project, fault):
    checked = check(project, fault)

    assert (checked.gate, checked.accuracies) == (("fail", 1), {"m": "fail"})


def test_a_base_that_goes_wrong_alike_makes_it_a_known_failure(project):
    checked = check(project, f"{GOES_WRONG}  # edited", base=GOES_WRONG)

    assert checked.accuracies == {"m": "known_failure"}


@pytest.mark.parametrize(("base", "verdict"), [("pass", "fail"), (RAISES, "review")])
def test_an_error_with_age_is_red_unless_the_base_has_it(project, base, verdict):
    checked = check(project, f"{RAISES}  # edited", base=base)

    assert (checked.speeds, checked.row("m")["verdict"]) == ({"m": "error"}, verdict)


@pytest.mark.parametrize(
    "leak",
    [
        "if self.age > 1900: self.kept.append(x.copy())",
        "self.known[x.tobytes()] = x.copy()",
    ],
    ids=["that starts late", "for each new input"],
)
def test_a_leak_is_red(project, leak):
    assert exceeded(check(project, leak)) == ["soak_memory"]


@pytest.mark.parametrize(
    "change",
    [
        "self.recent.append(x.copy())",
        "ring = [x.copy()]; ring.append(ring)",
    ],
    ids=["a bounded cache", "garbage"],
)
def test_harmless_growth_is_not_red(project, change):
    checked = check(project, change)

    assert (exceeded(checked), checked.accuracies) == ([], {"m": "pass"})


def test_a_cache_of_results_does_not_hide_slower_work(project):
    slower = "self.compute(x, 0.0016)"
    cached = f"key = x.tobytes(); y = self.known[key] if key in self.known else {slower}"

    checked = check(project, f"{cached}; self.known = {{key: y}}")

    assert (checked.speeds, exceeded(checked)) == ({"m": "faster"}, ["whole_call"])


def test_a_quicker_case_that_is_not_gated_does_not_take_the_soak(project):
    project.write("n.onnx", one("Neg"))
    quick = ENTRY | {"name": "n", "source": "n.onnx", "gate": False}
    pace = "y = self.compute(x, 0.0005 if self.operator == 'Neg' else 0.001)"

    checked = check(project, f"{pace}\n        {SLOWS}", base=pace, entries=(ENTRY, quick))

    assert (checked.gate, exceeded(checked)) == (("fail", 1), ["soak_time"])


def test_another_class_of_the_same_module_is_soaked(project):
    project.write("m.onnx", one("Tanh"))
    classes = "".join(
        f"class {name}:\n    def prepare(model, device):\n"
        f"        Prepared.slows = {slows}\n        return Prepared(model)\n"
        for name, slows in {"Old": False, "New": True}.items()
    )
    project.write("toy.py", ENGINE.format(SLOWS.replace("if", "if self.slows and")) + classes)
    project.zoo(ENTRY | {"backend": {"module": "toy:Old"}})
    project.branch()
    project.zoo(ENTRY | {"backend": {"module": "toy:New"}})

    assert exceeded(project.check()) == ["soak_time"]
