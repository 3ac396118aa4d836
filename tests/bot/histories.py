"""A repository and its store, with 40 cases, 200 eventful commits and two runners."""

import random
import subprocess
from dataclasses import dataclass, replace

from perfgate.judge import judge_runs
from perfgate.records import Failure, Revision, RunKind
from perfgate.store import open_store
from tests.bot.runs import MACHINE, RULES, case, checked, observed, run, side

ODD_NAME = '</script><img src=x onerror=alert(1)> "a|b" & $x$'
COMMITS = 200
# Places on main.
PIN, CRASH, UPGRADE, FORK, BACKFILLED, DROP, RETIRED = 5, 12, 20, 60, 100, 140, 150
SMALL_STEP, GOES_WRONG, REFRESH, SWEEP, CRASHES_NOW, LATE_DROP = 170, 180, 184, 190, 195, 198
OTHER_RUNNER = "<b>cpu</b>"


@dataclass(frozen=True)
class History:
    """`release` left main at FORK, and a rewrite lost `orphan`. Both are half as fast."""

    commits: list[str]
    release: str
    orphan: str


def make_commits(project, count):
    """Empty commits on main, the oldest first."""
    commit = "commit refs/heads/main\ncommitter Test <> 0 +0000\ndata 0\n"
    stream = (commit * count).encode()
    subprocess.run(["git", "fast-import", "--quiet"], cwd=project.root, input=stream, check=True)
    return project.git("rev-list", "--reverse", "main").split()


def commit_after(project, *parents, message="Aside"):
    """A commit that no branch has."""
    options = [word for parent in parents for word in ("-p", parent)]
    return project.git("commit-tree", *options, "-m", message, f"{parents[0]}^{{tree}}")


def fill_store(project, *, quiet_cases=32):
    """The second runner measures every fifth commit, and BACKFILLED is measured last of all."""
    rng = random.Random(0)
    commits = make_commits(project, COMMITS)
    release, orphan = (commit_after(project, commits[at]) for at in (FORK, COMMITS - 1))
    project.git("branch", "release", release)

    def measured(model, latency_ms, l2=1e-6, *, crashes=False, **fields):
        seen = observed(*(latency_ms * rng.gauss(1, 0.004) for _ in range(5)))
        head = side(observations=seen, accuracy=checked(l2 * rng.uniform(1, 2)))
        head = side(failure=Failure(cause=ODD_NAME), accuracy=()) if crashes else head
        return case(model, **{"base": None, "head": head, **fields})

    def cases_at(place, slowdown=1):
        def since(start, factor):
            return factor if place >= start else 1

        cases = [
            measured("resnet", slowdown / since(DROP, 0.94), crashes=place == CRASH),
            measured("bert", 5 / since(UPGRADE, 1.04), batch=8, precision="fp16"),
            measured("two-steps", 3 / since(DROP, 0.7) / since(SMALL_STEP, 0.96)),
            measured("late", 0.001 / since(LATE_DROP, 0.9)),
            measured(ODD_NAME, 2, 1e-6 * since(GOES_WRONG, 1e5)),
            measured("relapse", 2, 1e-6 * since(DROP, 1e5), crashes=DROP <= place < DROP + 3),
            measured("crashing", 7, crashes=place >= CRASHES_NOW),
            *(measured(f"quiet{number:02}", number + 1) for number in range(quiet_cases)),
        ]
        return [*cases, measured("retired", 4)] if place < RETIRED else cases

    def unchecked(each):
        """As a refresh that does not look at accuracy stores it."""
        rules = replace(RULES, accuracy=False)
        return replace(each, head=replace(each.head, accuracy=(), rules=rules))

    with open_store(None, project.root, {}) as store:

        def record(commit, day, cases, **fields):
            fields |= {"head": Revision(commit=commit), "minutes": day * 24 * 60}
            store.record(judge_runs([run(*cases, **fields)]))

        upgraded = replace(MACHINE, driver="590.10")
        for place, commit in enumerate(commits):
            cases, day = cases_at(place), COMMITS if place == BACKFILLED else place
            kinds = {PIN: RunKind.BASELINE, REFRESH: RunKind.BASELINE, SWEEP: RunKind.SWEEP}
            fields = {"kind": kinds.get(place, RunKind.CHECK)}
            fields["environment"] = upgraded if place >= UPGRADE else MACHINE
            if place == REFRESH:
                cases = [unchecked(each) for each in cases if each.model == ODD_NAME]
                fields["patterns"] = (ODD_NAME,)
            record(commit, day, cases, **fields)
            if place % 5 == 0:
                slow = [replace(each, head=_slowed(each.head)) for each in cases_at(place)]
                record(commit, place, slow, runner=OTHER_RUNNER, target="cpu", kind=fields["kind"])
        for commit in (release, orphan):
            cases = cases_at(FORK, slowdown=2)[:1]
            fields = {"kind": RunKind.BASELINE, "patterns": ("resnet",), "environment": upgraded}
            record(commit, COMMITS, cases, **fields)
    return History(commits, release, orphan)


def _slowed(head):
    seen = observed(*(30 * each.latencies_ms[0] for each in head.observations))
    return replace(head, observations=seen)
