import pytest

from perfgate_engine.tuning.timing import replayed_ms


class Card:
    """A launch costs the host's time or the kernel's, whichever is longer. A replay has no host."""

    def __init__(self, host_ms):
        self.host_ms, self.clock_ms, self.recording = host_ms, 0.0, None

    def launch(self, kernel_ms):
        if self.recording is None:
            self.clock_ms += max(self.host_ms, kernel_ms)
        else:
            self.recording.append(kernel_ms)

    def record(self, works):
        kernels = self.recording = []
        for work in works:
            work()
        self.recording = None

        def replay():
            self.clock_ms += sum(kernels)

        return replay

    def time_ms(self, work):
        start = self.clock_ms
        work()
        return self.clock_ms - start


@pytest.mark.parametrize("host_ms", [0.01, 1.6])
@pytest.mark.parametrize("kernel_ms", [0.005, 0.2, 1.2, 40])
def test_a_slow_host_does_not_count(host_ms, kernel_ms):
    card = Card(host_ms)
    assert replayed_ms(card, lambda: card.launch(kernel_ms)) == pytest.approx(kernel_ms)


def test_a_long_kernel_is_timed_once():
    card = Card(0.01)
    assert replayed_ms(card, lambda: card.launch(40)) == card.clock_ms
