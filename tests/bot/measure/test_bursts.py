import random

import pytest

from perfgate.measure.bursts import BURST_MS, MIN_BURSTS, take_turns


class Scripted:
    """An instance whose first run is slow, as a cold one's is."""

    def __init__(self, name, latency_ms, calls):
        self.name, self.latency_ms, self.calls = name, latency_ms, calls
        self.cold = True

    def burst(self, runs):
        self.calls.append((self.name, runs))
        was_cold, self.cold = self.cold, False
        return 5000.0 if was_cold else self.latency_ms


@pytest.mark.parametrize("latency_ms", [0.004, 1.0, 900.0])
def test_sides_alternate_for_ten_bursts_after_warming_up(latency_ms):
    calls = []

    base, head = take_turns(
        [Scripted("base", latency_ms, calls), Scripted("head", 0.001, calls)],
        threshold=0.03,
        watch=None,
    )

    count = len(base.latencies_ms)
    assert count == MIN_BURSTS == 10
    assert base.latencies_ms == (latency_ms,) * count
    assert head.latencies_ms == (0.001,) * count
    names, runs = zip(*calls[-2 * count :], strict=True)
    rounds = list(zip(names[::2], names[1::2], strict=True))
    assert rounds.count(("base", "head")) == rounds.count(("head", "base")) == count / 2
    (run_count,) = set(runs)
    assert BURST_MS <= run_count * latency_ms <= BURST_MS + latency_ms


def test_the_order_differs_from_pair_to_pair():
    def order():
        calls = []
        take_turns([Scripted("base", 1.0, calls), Scripted("head", 1.0, calls)], threshold=0.03)
        return tuple(calls)

    assert len({order() for _ in range(10)}) > 1


class Noisy:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def burst(self, runs):
        return 20 * self.random.lognormvariate(0, 0.3)


def test_a_noisy_pair_gets_more_bursts_but_only_up_to_the_limit():
    def count(**options):
        base, head = take_turns([Noisy(1), Noisy(2)], **options)
        return len(base.latencies_ms), (sum(base.latencies_ms) + sum(head.latencies_ms)) / 1e3

    assert count(threshold=0.03, limit_s=0)[0] == MIN_BURSTS
    assert count(threshold=0.9)[0] == MIN_BURSTS
    assert count(threshold=0.03, limit_s=2)[1] == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize(("head_ms", "bursts"), [(1.02, 4), (1.04, MIN_BURSTS)])
def test_sides_with_the_same_code_stop_early_only_while_every_round_agrees(head_ms, bursts):
    sides = [Scripted("base", 1.0, []), Scripted("head", head_ms, [])]

    base, _ = take_turns(sides, threshold=0.03, identical=True)

    assert len(base.latencies_ms) == bursts
