"""The locks by which cases that overlap share memory and a card."""

import os
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from perfgate.system.channel import Channel
from perfgate.system.failure import SideError
from perfgate.system.sharing import Company, PhasedLock, Quota
from perfgate.system.threads import Once, meanwhile, notice_interruption, open_threads


def in_threads(work, count=8):
    with ThreadPoolExecutor(count) as threads:
        list(threads.map(work, range(count), timeout=30))


def test_a_quota_is_never_overdrawn_and_serves_who_asks_for_more_than_all():
    quota, held, seen = Quota(10), [], []

    def work(seed):
        for amount in random.Random(seed).choices([1, 3, 4, 99], k=20):
            with quota.lending(amount):
                held.append(amount)
                time.sleep(0.0005)
                seen.append(list(held))
                held.remove(amount)

    in_threads(work)

    assert all(sum(each) <= 10 or each == [99] for each in seen)
    assert [99] in seen and max(map(len, seen)) > 1


def test_who_has_the_lock_alone_meets_nobody_and_the_others_gather():
    lock, inside, seen = PhasedLock(), [], []
    all_inside = threading.Barrier(8)

    def stay(mode):
        inside.append(mode)
        time.sleep(0.0005)
        seen.append(list(inside))
        inside.remove(mode)

    def work(seed):
        lock.share()
        all_inside.wait(10)
        for _ in range(20):
            stay("shared")
            lock.upgrade()
            stay("alone")
            lock.downgrade()
        lock.unshare()

    in_threads(work)

    assert [each for each in seen if "alone" in each] == [["alone"]] * 160
    assert max(map(len, seen)) > 1


def test_a_wait_in_company_counts_in_part_towards_the_timeout(tmp_path):
    slow = tmp_path / "python"
    slow.write_text(f'#!/bin/sh\nsleep 0.8\nexec "{sys.executable}" "$@"\n')
    slow.chmod(0o755)

    def ask(count):
        settings = {"timeout_s": 0.3, "python": slow, "company": Company(count=lambda: count)}
        with Channel(cwd=tmp_path, environ=os.environ, **settings) as channel:
            return channel.call("no_such_call")

    with pytest.raises(SideError, match="timed out"):
        ask(1)
    with pytest.raises(SideError, match="no_such_call"):
        ask(1000)


def test_threads_that_miss_a_result_together_make_it_once():
    once, made = Once(), []

    in_threads(lambda n: once(n % 2, lambda: (time.sleep(0.02), made.append(n % 2))))

    assert sorted(made) == [0, 1]


def test_work_done_meanwhile_stops_with_the_thread_that_waits_for_it():
    started = threading.Event()

    def work():
        started.set()
        for _ in range(1000):
            notice_interruption()
            time.sleep(0.01)

    def lane():
        with meanwhile(work):
            pass

    with open_threads(1) as threads:
        ended = threads.submit(lane)
        started.wait()

    assert isinstance(ended.exception(), KeyboardInterrupt)
