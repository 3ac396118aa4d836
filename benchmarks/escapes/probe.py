"""Call a repository's `app.py` as a user would, and store what happened.

    python probe.py FEEDS OBSERVATION TIMED_CALLS

It runs in the repository's own interpreter, so it imports nothing of this project's.
"""

import importlib
import os
import pickle
import re
import resource
import sys
from pathlib import Path

ROUNDS = 3


def cpu_seconds() -> float:
    """Unlike the clock, this does not count the time that other processes take."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def main(feeds_file: str, observation_file: str, timed_calls: str) -> None:
    sys.path[0] = os.fspath(Path.cwd())
    feeds = pickle.loads(Path(feeds_file).read_bytes())
    app = importlib.import_module("app")
    start = cpu_seconds()
    call = app.load()
    load_seconds = cpu_seconds() - start
    # The results are kept as they are, so that a later call that overwrites them shows.
    outputs = [call(each) for each in feeds]
    rounds = []
    for _ in range(ROUNDS):
        start = cpu_seconds()
        for number in range(int(timed_calls)):
            call(feeds[number % len(feeds)])
        rounds.append(cpu_seconds() - start)
    outputs += [call(each) for each in feeds]
    (peak_kib,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    found = {"seconds": min(rounds), "load_seconds": load_seconds, "peak_kib": int(peak_kib)}
    Path(observation_file).write_bytes(pickle.dumps({"outputs": outputs, **found}))


if __name__ == "__main__":
    main(*sys.argv[1:])
