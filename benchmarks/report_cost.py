"""How judging and rendering grow with the number of cases, and the store with its runs.

Run from the repository's root: python -m benchmarks.report_cost [RUNS]
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

from perfgate.judge import condense, judge_runs
from perfgate.judge.lineage import Lineage
from perfgate.records import CaseRun, Observation, Pair, Revision, Run, to_json
from perfgate.render import render_markdown
from perfgate.store import Store, last_sweep, layout, open_store, recent_cases
from tests.bot.runs import case, checked, run, side

COMMENT_BYTES = 65_000
STORED_CASES = 40
MINUTES_BETWEEN_RUNS = 144
RNG = random.Random(0)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def measured(index: int, slowdown: float, bursts: int) -> CaseRun:
    """A case with three noisy pairs, and digests that change with every commit."""

    def observe(scale: float) -> Observation:
        return Observation(latencies_ms=tuple(RNG.gauss(scale, 0.002) for _ in range(bursts)))

    base, head = (
        side(
            model_sha256=random.Random(index).randbytes(32).hex(),
            fingerprint=RNG.randbytes(32).hex(),
            compile_s=RNG.uniform(1, 5),
            accuracy=checks,
        )
        for checks in ((), checked(RNG.uniform(0, 1e-6)))
    )
    pairs = tuple(Pair(base=observe(1), head=observe(slowdown)) for _ in range(3))
    return case(f"model{index}", base=base, head=head, pairs=pairs)


def time_reports() -> None:
    costs = []
    for count in (400, 4000):
        runs = [run(*(measured(index, 2, bursts=20) for index in range(count)))]
        report = judge_runs(runs)
        steps: dict[str, Callable[[], object]] = {
            "judge": partial(judge_runs, runs),
            "report.md": partial(render_markdown, report),
            "comment": partial(render_markdown, report, max_bytes=COMMENT_BYTES),
        }
        costs.append({name: min(seconds(step) for _ in range(3)) for name, step in steps.items()})
    for name, small in costs[0].items():
        large = costs[1][name]
        print(f"{name}: {small:.3f} s at 400 cases, {large:.3f} s at 4,000 ({large / small:.1f}x)")


def stored_run(number: int) -> Run:
    cases = (measured(index, 1, bursts=1) for index in range(STORED_CASES))
    head = Revision(commit=random.Random(number).randbytes(20).hex())
    return run(*cases, head=head, minutes=number * MINUTES_BETWEEN_RUNS)


def fill_branch(server: Path, count: int) -> int:
    """One commit for each run, as the store makes them. Returns the files' total size."""
    subprocess.run(["git", "init", "-q", "--bare", server], check=True)
    subprocess.run(["git", "-C", server, "config", "uploadpack.allowFilter", "true"], check=True)
    total = 0
    importer = ["git", "-C", str(server), "fast-import", "--quiet"]
    with subprocess.Popen(importer, stdin=subprocess.PIPE) as git:
        assert git.stdin is not None
        for each in map(stored_run, range(count)):
            content = to_json(condense(each))
            total += len(content)
            header = "commit refs/heads/data\ncommitter perfgate <> 0 +0000\ndata 0\n"
            header += f"M 100644 inline {layout.path_of(layout.RUNS, each)}\ndata {len(content)}\n"
            git.stdin.write(header.encode() + content)
    return total


def time_store(count: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        server = Path(scratch, "data.git")
        plain = fill_branch(server, count)
        packed = sum(pack.stat().st_size for pack in server.rglob("*.pack"))
        print(f"{count:,} runs: {plain / 1e6:.0f} MB as files, {packed / 1e6:.0f} MB in git")
        new = stored_run(count)
        runner = (new.runner, new.target)
        line = [random.Random(number).randbytes(20).hex() for number in range(count)]
        past = Lineage(tip=line[-1], parents={new: (old,) for old, new in pairwise(line)})
        works: dict[str, Callable[[Store], object]] = {
            "append": lambda store: store.record(judge_runs([new])),
            "find stored runs": lambda store: next(recent_cases(store, runner, past)),
            "find the last sweep": lambda store: last_sweep(store, runner),
        }
        for name, work in works.items():
            with open_store(f"git:data@{server.as_uri()}", server.parent, os.environ) as store:
                print(f"{name}: {seconds(partial(work, store)):.1f} s")


if __name__ == "__main__":
    time_reports()
    time_store(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000)
