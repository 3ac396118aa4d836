"""Which steps are blamed for a loss of speed, from made-up profiles."""

import pytest

from perfgate.judge.profiles import Profile, ProfiledStep
from perfgate.judge.slowdown import explain_slowdown
from perfgate.records import StepChange


def step(description, nodes, *times_ms, **fields):
    kind = description.split()[0]
    nodes = tuple(nodes.split())
    return ProfiledStep(
        kind=kind, description=description, nodes=nodes, times_ms=times_ms, **fields
    )


def explain(before, after, *, outside_ms=0.0, overhead_ms=0.0, same_model=True):
    """The runs take what their steps add up to, less the profiler's `overhead_ms` for each."""
    old, new = (sum(s.ms - overhead_ms for s in steps) for steps in (before, after))
    new += outside_ms
    profiles = Profile(tuple(before), old), Profile(tuple(after), new)
    return explain_slowdown(*profiles, base_ms=old, head_ms=new, same_model=same_model)


POOL = step("pool max", "p", 1.0)


@pytest.mark.parametrize(
    ("after", "change"),
    [
        ([step("conv relu", "c r", 3.0)], StepChange.SAME_STEP),
        ([step("conv relu", "c r", 3.0, kernel="b")], StepChange.OTHER_KERNEL),
        ([step("conv relu wider", "c r", 3.0)], StepChange.OTHER_STEPS),
        ([step("conv", "c", 2.0), step("max", "r", 1.0)], StepChange.FUSION_LOST),
        ([step("conv", "c", 2.0), step("max", "r", 1.0, on_host=True)], StepChange.HOST_STEP),
        ([step("copy", "c r", 1.0), step("conv relu", "c r", 2.0)], StepChange.ADDED_STEP),
    ],
)
def test_each_kind_of_change_is_told_apart(after, change):
    found = explain([step("conv relu", "c r", 2.0), POOL], [*after, POOL])

    (suspect,) = found.suspects
    assert (suspect.change, suspect.nodes, suspect.share) == (change, ("c", "r"), 1)
    assert (suspect.after_ms - suspect.before_ms, found.unexplained) == (1, 0)


def test_an_added_node_is_found_though_it_renumbers_those_after_it():
    before = [step("conv a", "Conv_0", 2.0), step("conv b", "Conv_1", 5.0)]
    after = [before[0], step("tanh", "Tanh_1", 1.0), step("conv b", "Conv_2", 5.0)]

    (suspect,) = explain(before, after, same_model=False).suspects

    assert (suspect.change, suspect.nodes) == (StepChange.ADDED_NODE, ("Tanh_1",))


def test_one_change_in_many_places_is_one_suspect_that_leads_with_the_worst():
    before = [step(f"conv {n} relu", f"c{n} r{n}", 2.0) for n in range(50)]
    after = [step(f"conv {n}", f"c{n}", 2.0) for n in range(50)]
    after += [step("max", f"r{n}", 0.5 if n == 7 else 0.1) for n in range(50)]

    first, second = explain([*before, POOL], [*after, step("pool max", "p", 2.0)]).suspects

    assert (first.places, first.nodes[:2], first.after) == (50, ("c7", "r7"), ("conv 7", "max"))
    assert (first.share, second.share) == pytest.approx((5.4 / 6.4, 1 / 6.4))


def test_time_outside_the_steps_lies_between_them():
    found = explain([POOL], [step("pool max", "p", 2.0)], outside_ms=3)

    assert (found.suspects[0].share, found.between, found.lead) == (0.25, 0.75, "between")


def test_a_difference_within_a_steps_own_scatter_is_not_blamed():
    found = explain([step("conv", "c", 10, 12, 13)], [step("conv", "c", 11, 13, 12)])

    assert (found.suspects, found.unexplained) == ((), 1)


def test_the_profilers_overhead_for_each_step_is_not_counted_as_a_loss():
    before = [step("conv relu", "c r", 0.013), step("pool max", "p", 0.013)]
    after = [step("conv", "c", 0.013), step("max", "r", 0.004), step("pool max", "p", 0.015)]

    pool, fusion = explain(before, after, overhead_ms=0.003).suspects

    assert (pool.kind, fusion.kind) == ("pool", "conv")
    assert fusion.after_ms - fusion.before_ms == pytest.approx(0.001)


def network(slowed, noise=0.0):
    """Twenty convolutions, five pools and five sums, with each time put through `slowed`."""
    kinds = ["conv"] * 20 + ["pool"] * 5 + ["add"] * 5
    times = [slowed(kind, n, 1 + n % 3 if kind == "conv" else 0.2) for n, kind in enumerate(kinds)]
    return [
        step(f"{kind} {n}", f"n{n}", ms, ms * (1 + noise), ms * (1 + noise))
        for n, (kind, ms) in enumerate(zip(kinds, times, strict=True))
    ]


BEFORE = network(lambda kind, n, ms: ms)


@pytest.mark.parametrize(
    "slowed",
    [lambda kind, n, ms: 1.02 * ms, lambda kind, n, ms: 1.3 * ms, lambda kind, n, ms: ms + 0.05],
    ids=["a little", "by a share", "by a time"],
)
def test_a_loss_that_all_steps_share_is_spread_and_blames_none(slowed):
    found = explain(BEFORE, network(slowed))

    assert (found.lead, found.suspects, found.spread) == ("spread", (), pytest.approx(1))


@pytest.mark.parametrize("growth", [1.02, 1.5])
def test_a_slower_kind_is_not_spread_though_most_steps_are_of_it(growth):
    found = explain(BEFORE, network(lambda kind, n, ms: ms * growth if kind == "conv" else ms))

    (suspect,) = found.suspects
    assert (found.lead, found.spread, suspect.kind, suspect.places) == ("steps", 0, "conv", 20)


def test_a_step_that_stands_out_is_blamed_only_for_what_the_others_did_not_lose():
    found = explain(BEFORE, network(lambda kind, n, ms: 1.1 * ms + (n == 21)))

    (suspect,) = found.suspects
    assert (found.lead, suspect.nodes) == ("spread", ("n21",))
    assert (found.spread, suspect.share) == pytest.approx((4.1 / 5.1, 1 / 5.1))


def test_steps_that_scatter_both_ways_do_not_explain_a_loss_between_them():
    after = network(lambda kind, n, ms: ms + (0.1 if n % 2 else -0.1) * (kind == "conv"))

    found = explain(BEFORE, after, outside_ms=1)

    assert (found.lead, found.suspects) == ("between", ())


@pytest.mark.parametrize(("growth", "outside_ms"), [(1.02, 0), (1, 0.8)])
def test_a_profile_that_is_noisier_than_the_loss_names_nothing(growth, outside_ms):
    before, after = (network(lambda kind, n, ms, by=by: by * ms, 0.05) for by in (1, growth))

    assert explain(before, after, outside_ms=outside_ms).lead is None


@pytest.mark.parametrize("luck_ms", [-0.03, 0.03])
def test_a_loss_within_the_blur_of_timing_the_steps_is_not_placed_in_or_between_them(luck_ms):
    """Timing adds 0.5 ms to each step, and by luck a little more or less to head's."""
    base, head = (network(lambda kind, n, ms, by=by: ms + 0.5 + by) for by in (0, luck_ms))
    profiles = Profile(tuple(base), 41), Profile(tuple(head), 42)

    found = explain_slowdown(*profiles, base_ms=41, head_ms=42, same_model=True)

    assert (found.lead, found.suspects, found.diffuse) == ("diffuse", (), pytest.approx(1))


def test_a_loss_that_the_profiled_runs_lack_is_not_put_between_the_steps():
    same = Profile(tuple(BEFORE), 41)

    assert explain_slowdown(same, same, base_ms=41, head_ms=60, same_model=True).lead is None


def test_what_more_steps_cost_beyond_their_own_time_is_not_put_between_the_steps():
    found = explain(BEFORE, [*BEFORE, step("copy", "other", 0.5, 0.5, 0.5)], outside_ms=2)

    assert (found.lead, found.between, found.in_steps) == (None, 0, pytest.approx(0.2))
