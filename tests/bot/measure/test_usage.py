"""Which costs an instance is asked for."""

from perfgate.measure.usage import measure_usages
from perfgate.records import Usage
from tests.bot.runs import case, side


class Worker:
    """Its runs take 8 ms, too long for a p99 that nobody asked for. Its first call loads."""

    is_fresh, run_s, compile_s, has_called = False, 0.008, 0.1, False

    def peak_bytes(self):
        return 1 << 20

    def single_runs(self, runs):
        return [8.0] * runs

    def calls(self, count):
        was_cold, self.has_called = not self.has_called, True
        return 500.0 if was_cold else 9.0


def next_usage(old=None, new=None):
    base, head = (side(usages=(each,) if each else ()) for each in (old, new))
    return measure_usages([Worker(), Worker()], case(base=base, head=head), timeout_s=300)[1]


def test_the_first_instance_gives_a_warm_call_and_no_costly_p99():
    assert (next_usage().call_ms, next_usage().p99_ms) == (9, None)


def test_sides_with_the_same_code_are_not_timed_in_whole_calls():
    measured = case(base=side(), head=side())

    usages = measure_usages([Worker(), Worker()], measured, timeout_s=300, same_code=True)

    assert [(each.call_ms, each.peak_bytes) for each in usages] == [(None, 1 << 20)] * 2


def test_a_costly_figure_is_measured_again_only_while_it_looks_grown():
    old = Usage(p99_ms=5, call_ms=5)

    alike, grown = next_usage(old, old), next_usage(old, Usage(p99_ms=50, call_ms=50))

    assert (alike.call_ms, alike.p99_ms) == (None, None)
    assert (grown.call_ms, grown.p99_ms) == (9, 8)


def test_a_p99_is_measured_once_unless_it_seems_to_have_moved(monkeypatch):
    monkeypatch.setattr(Worker, "run_s", 0.001)
    old = Usage(p99_ms=5)

    again = [next_usage(old, Usage(p99_ms=new)).p99_ms for new in (None, 5, 2, 9)]

    assert again == [8, None, 8, 8]
