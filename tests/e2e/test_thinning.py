"""`baseline thin`."""

import os
import random
from datetime import UTC, datetime, timedelta

from perfgate.jobs.lineages import checkout_lineage
from perfgate.judge import judge_runs
from perfgate.records import Revision, RunKind
from perfgate.render.dashboard.overview import overviews
from perfgate.store import open_store
from perfgate.store.history import read_history
from tests.bot.histories import commit_after, make_commits
from tests.bot.runs import case, checked, observed, run, side


def fill(project, commits, location=None):
    """Four commits a day up to now: a pin at 9, a faint drop at 60, and wrong from 100 to 109."""
    rng, runs = random.Random(0), []
    for place, commit in enumerate(commits):
        ms = rng.gauss(1.02 if place >= 60 else 1, 0.008)
        l2 = 1 if 100 <= place < 110 else 1e-6
        head = side(observations=observed(*[ms] * 5), accuracy=checked(l2))
        fields = {
            "kind": RunKind.BASELINE if place == 9 else RunKind.CHECK,
            "started_at": datetime.now(UTC) - timedelta(hours=6 * (len(commits) - place) - 1),
        }
        runs.append(run(case(base=None, head=head), head=Revision(commit=commit), **fields))
    with open_store(location, project.root, os.environ) as store:
        for each in runs:
            store.record(judge_runs([each]))


def stored(project, location=None):
    """The commits, and each event with its commit."""
    with open_store(location, project.root, os.environ) as store:
        (net,) = overviews(read_history(store, checkout_lineage(project.root, os.environ)))
    commits = [point.commit for point in net.series.timeline.points]
    return commits, [(mark.kind, commits[mark.position]) for mark in net.marks]


def test_thinning_keeps_recent_runs_pins_change_points_faults_and_other_branches(project):
    commits = make_commits(project, 200)
    commits[30] = commit_after(project, commits[29])
    project.git("branch", "release", commits[30])
    fill(project, commits)
    before, pins = stored(project), project.perfgate("baseline", "show").stdout
    assert [kind for kind, _ in before[1]] == ["baseline", "drop", "wrong", "fixed"]
    assert project.perfgate("baseline", "thin").stdout == "Removed 0 of 200 runs.\n"
    planned = project.perfgate("baseline", "thin", "--keep-days", 5, "--dry-run").stdout
    assert stored(project) == before

    done = project.perfgate("baseline", "thin", "--keep-days", 5).stdout

    kept, events = stored(project)
    assert done == planned.replace("Would remove", "Removed")
    assert (events, project.perfgate("baseline", "show").stdout) == (before[1], pins)
    assert len(kept) < 100 and {commits[30], commits[99], *commits[-20:]} <= set(kept)


def test_a_data_branch_is_thinned_by_a_new_commit(project):
    commits, location = make_commits(project, 6), "git:perfgate-data"
    fill(project, commits, location)
    tip = project.git("rev-parse", "perfgate-data")

    assert project.perfgate("baseline", "thin", "--keep-days", 0, "--store", location).code == 0

    kept, _ = stored(project, location)
    assert (kept[0], kept[-1], len(kept) <= 3) == (commits[0], commits[-1], True)
    assert project.git("rev-parse", "perfgate-data~") == tip


def test_a_shallow_clone_thins_nothing(project):
    commits = make_commits(project, 6)
    fill(project, commits)
    project.write(".git/shallow", f"{commits[-1]}\n")
    refused = project.perfgate("baseline", "thin", "--keep-days", 0)
    assert (refused.code, "--unshallow" in refused.stderr) == (2, True)
    assert stored(project)[0] == commits
