"""Which edits to an engine's source count for a model that ran some of it."""

import pytest

from perfgate.backends.engine_code import Footprint, changed_parts, live_parts

SOURCE = {
    "ops.py": '''
"""Operations."""
BLOCK = 64

class Conv:
    def run(self, tile=8):
        def inner():
            return "conv inner"
        return "conv"  # fast

class Pool:
    def run(self):
        return "pool"
''',
    "executor.py": "def launch():\n    return 'launch'\n\ndef idle():\n    return 'idle'\n",
    "gpu.py": "WARP = 32\n",
    "table.bin": "abc",
}
RAN_CONV = Footprint(
    plan="", covers=("ops.py", "gpu.py"), entered={"ops.py": ("Conv.run",), "executor.py": ()}
)


def changed(old, new, footprints=(RAN_CONV,)):
    edited = {file: text.replace(old, new) for file, text in SOURCE.items()}
    assert edited != SOURCE
    sides = ({file: text.encode() for file, text in side.items()} for side in (SOURCE, edited))
    return changed_parts(*(live_parts(side, footprints) for side in sides))


@pytest.mark.parametrize(
    ("old", "new", "part"),
    [
        ('"conv"', '"slow"', "ops.py: Conv.run"),
        ("conv inner", "slow inner", "ops.py: Conv.run"),
        ("BLOCK = 64", "BLOCK = 1", "ops.py"),
        ("tile=8", "tile=1", "ops.py"),
        ("class Pool:", "Conv.run = print\nclass Pool:", "ops.py"),
        ("'idle'", "'slow'", "executor.py: idle"),
        ("abc", "abd", "table.bin"),
    ],
)
def test_what_ran_constants_and_files_that_no_plan_covers_all_count(old, new, part):
    assert changed(old, new) == [part]


@pytest.mark.parametrize(
    ("old", "new"),
    [('"pool"', '"slow"'), ("# fast", "# slow"), ("Operations.", "Ops."), ("32", "64")],
)
def test_code_that_did_not_run_comments_and_modules_never_imported_do_not(old, new):
    assert changed(old, new) == []


def test_what_either_side_ran_counts_for_both():
    ran_pool = Footprint(plan="", covers=RAN_CONV.covers, entered={"ops.py": ("Pool.run",)})

    assert changed('"pool"', '"slow"', (RAN_CONV, ran_pool)) == ["ops.py: Pool.run"]


def test_without_footprints_all_code_counts():
    assert changed('"pool"', '"slow"', ()) == ["ops.py: Pool.run"]
