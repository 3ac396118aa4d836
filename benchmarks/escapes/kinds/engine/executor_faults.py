"""Faults in how the engine runs a plan, most of which no first run shows."""

from benchmarks.escapes.change import red
from benchmarks.escapes.edits import Edit
from benchmarks.escapes.kinds.engine.repositories import (
    CLASSIFIER,
    ENCODER,
    override,
)
from benchmarks.escapes.symptoms import (
    CONSTANT,
    LOST_OUTPUT,
    MEMORY,
    SLOW,
    WRONG,
    crashes,
)


def _counting(method: str, parameters: str, body: str) -> Edit:
    """Overrides a method of `Instance`. `self.calls` counts its calls, from 1."""
    count = 'self.calls = getattr(self, "calls", 0) + 1\n'
    return override("instance.py", f"Instance.{method}", parameters, count + body)


def _outputs(expression: str) -> Edit:
    body = f"return {{name: {expression} for name, x in original(self).items()}}"
    return override("instance.py", "Instance.outputs", "self", body)


CHANGES = [
    red(
        "executor/keeps-the-first-input",
        ENCODER,
        CONSTANT,
        _counting("write", "self, feeds", "if self.calls == 1:\n    original(self, feeds)"),
        like="intel/caffe#275",
    ),
    red(
        "executor/writes-only-the-first-input",
        ENCODER,
        WRONG,
        _counting(
            "write",
            "self, feeds",
            "self.first = getattr(self, 'first', feeds)\n"
            "original(self, {**self.first, 'input_ids': feeds['input_ids']})",
        ),
    ),
    red(
        "executor/runs-once",
        CLASSIFIER,
        CONSTANT,
        _counting("launch", "self", "if self.calls == 1:\n    original(self)"),
        like="intel/caffe#275",
    ),
    red(
        "executor/wrong-after-warming-up",
        ENCODER,
        WRONG,
        _counting("launch", "self", "original(self)"),
        _outputs("x[::-1] if self.calls > 8 else x"),
        like="alibaba/MNN#978",
    ),
    red(
        "executor/outputs-one-call-late",
        ENCODER,
        WRONG,
        override(
            "instance.py",
            "Instance.outputs",
            "self",
            "found = original(self)\n"
            "late, self.held = getattr(self, 'held', found), found\n"
            "return late",
        ),
        like="NVIDIA/TensorRT#2848",
    ),
    red(
        "executor/outputs-share-a-buffer",
        ENCODER,
        WRONG,
        override(
            "instance.py",
            "Instance.outputs",
            "self",
            """
            found = original(self)
            self.held = getattr(self, "held", found)
            for name, x in found.items():
                self.held[name][...] = x
            return dict(self.held)
            """,
        ),
    ),
    red(
        "executor/last-row-not-copied",
        CLASSIFIER,
        WRONG,
        _outputs("x[[*range(len(x) - 1), 0]]"),
        like="amd/IRON#198",
    ),
    red(
        "executor/run-loses-an-output",
        ENCODER,
        LOST_OUTPUT,
        override(
            "program.py",
            "Program.run",
            "self, feeds",
            "return dict([*original(self, feeds).items()][:1])",
        ),
    ),
    red(
        "executor/fails-on-the-tenth-run",
        ENCODER,
        crashes("out of events"),
        _counting("launch", "self", "assert self.calls < 10, 'out of events'\noriginal(self)"),
    ),
    red(
        "executor/stalls-now-and-then",
        ENCODER,
        SLOW,
        _counting(
            "launch", "self", "for _ in range(1 if self.calls % 10 else 25):\n    original(self)"
        ),
    ),
    red(
        "executor/outputs-copied-through-lists",
        ENCODER,
        SLOW,
        _outputs("__import__('numpy').array(eval(repr(x.tolist())), x.dtype)"),
    ),
    red(
        "executor/reserves-a-workspace",
        ENCODER,
        MEMORY,
        _counting(
            "write",
            "self, feeds",
            "if self.calls == 1:\n    self.workspace = b'1' * (300 << 20)\noriginal(self, feeds)",
        ),
    ),
]
