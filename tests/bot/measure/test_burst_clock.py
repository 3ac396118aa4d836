"""What a worker's clock covers."""

import pytest

from perfgate.backends.worker.loop import Session


class QueueingDevice:
    """A launch returns after 0.1 ms, and its work takes 5 ms, after the work before it."""

    now_s = idle_at_s = 0.0

    def launch(self):
        self.idle_at_s = max(self.idle_at_s, self.now_s) + 0.005
        self.now_s += 0.0001

    def synchronize(self):
        self.now_s = max(self.now_s, self.idle_at_s)


@pytest.mark.parametrize("runs", [1, 7])
def test_a_run_lasts_until_its_work_ends_and_no_longer(monkeypatch, runs):
    session, device = Session(host=None), QueueingDevice()
    session._instance = device
    monkeypatch.setattr("time.perf_counter", lambda: device.now_s)

    assert session.burst(runs) == pytest.approx(5)
