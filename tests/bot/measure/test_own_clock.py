"""The clock that compile time is read from."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from perfgate.backends.worker.processes import own_clock_s


@pytest.fixture
def crowded_core():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    spin = [sys.executable, "-S", "-c", "print(flush=True)\nwhile True: pass"]
    others = [subprocess.Popen(spin, stdout=subprocess.PIPE) for _ in range(3)]
    for other in others:
        other.stdout.readline()
    yield
    for other in others:
        other.kill()
        other.communicate()
    os.sched_setaffinity(0, allowed)


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="the kernel does not tell")
def test_waiting_for_a_core_does_not_count(crowded_core):
    wall, own, end = time.perf_counter(), own_clock_s(), time.thread_time() + 0.1
    while time.thread_time() < end:
        pass

    assert 0.09 < own_clock_s() - own < (time.perf_counter() - wall) / 2


def test_it_never_goes_back(crowded_core):
    readings = [own_clock_s() for _ in range(5000)]

    assert readings == sorted(readings)


def test_sleeping_counts():
    started = own_clock_s()
    time.sleep(0.1)

    assert own_clock_s() - started > 0.05
