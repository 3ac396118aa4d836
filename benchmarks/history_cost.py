"""What three years of history cost: building and opening the dashboard, and a check.

Run from the repository's root: python -m benchmarks.history_cost [FOLDER]
Opening needs Playwright and Chromium. FOLDER keeps the store (590 MB) and the site for next time.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright  # type: ignore[import-not-found, unused-ignore]

from benchmarks.report_cost import MINUTES_BETWEEN_RUNS, seconds, stored_run
from perfgate.records import Revision, to_json
from perfgate.store import layout
from perfgate.store.pinning import as_kept
from perfgate.system.environment import Monitor
from perfgate.system.target import Target
from tests.e2e.project import Project, scripted
from tests.integration.programs import installed_chromium

COMMITS = 3 * 365 * 10
REPEATS = 5
RUNNER = "box"


def make_commits(project: Project) -> list[str]:
    project.git("init", "-q", "-b", "main")
    commit = "commit refs/heads/main\ncommitter perfgate <> 0 +0000\ndata 0\n"
    stream = (commit * (COMMITS - 1)).encode()
    subprocess.run(["git", "fast-import", "--quiet"], cwd=project.root, input=stream, check=True)
    project.zoo(scripted("model0", 1))
    project.commit()
    return project.git("rev-list", "--reverse", "main").split()


def fill_store(store: Path, commits: list[str]) -> None:
    """One check of 40 cases for each commit. Each case steps about once in 1,000 commits."""
    rng, machine = random.Random(0), Monitor(Target.CPU).environment
    first = replace(as_kept(stored_run(0)), runner=RUNNER, target="cpu", environment=machine)
    cases = json.loads(to_json(first))["cases"]
    for case in cases:
        case["head"]["backend"] = "command"
    levels = [1.0] * len(cases)
    for number, commit in enumerate(commits):
        levels = [level * rng.gauss(1, 0.05) if rng.random() < 1e-3 else level for level in levels]
        for case, level in zip(cases, levels, strict=True):
            for pair in case["pairs"]:
                pair["head"]["latencies_ms"] = [round(level * rng.gauss(1, 0.003), 6)]
        moment = first.started_at + timedelta(minutes=(number - COMMITS) * MINUTES_BETWEEN_RUNS)
        run = replace(first, id=commit, head=Revision(commit=commit), started_at=moment, cases=())
        file = store / layout.path_of(layout.RUNS, run)
        file.parent.mkdir(parents=True, exist_ok=True)
        document = json.loads(to_json(run)) | {"cases": cases}
        file.write_text(json.dumps(document, separators=(",", ":")))


def command_s(project: Project, *arguments: str) -> float:
    def work() -> None:
        with project.spawn(*arguments) as process:
            _, errors = process.communicate()
        assert process.returncode in (0, 1), errors

    return seconds(work)


def open_s(page_file: Path) -> float:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=installed_chromium())
        page = browser.new_page()
        return seconds(lambda: (page.goto(page_file.as_uri()), page.wait_for_selector("canvas")))


def time_checks(project: Project, store: Path) -> None:
    check = ("check", "--target=cpu", f"--runner={RUNNER}", "--base=HEAD")
    for name, latency_ms in (("clean check", 1), ("red check, with its trend", 2)):
        project.zoo(scripted("model0", latency_ms))
        stores = (store, store.with_name("empty"))
        rounds = [
            [command_s(project, *check, f"--store={each}") for each in stores]
            for _ in range(REPEATS)
        ]
        full, empty = map(median, zip(*rounds, strict=True))
        print(f"{name}: {full:.2f} s, with an empty store {empty:.2f} s ({full / empty:.2f}x)")


def main(folder: Path) -> None:
    project, store, site = Project(folder / "project"), folder / "store", folder / "site"
    if not store.exists():
        fill_store(store, make_commits(project))
    before = os.times().children_user + os.times().children_system
    built_s = command_s(project, "dashboard", f"--store={store}", f"--out={site}")
    cpu_s = os.times().children_user + os.times().children_system - before
    size = sum(file.stat().st_size for file in site.rglob("*"))
    print(f"{COMMITS:,} commits: built in {built_s:.1f} s ({cpu_s:.1f} s of CPU; target 30)")
    print(f"the site has {size / 1e6:.0f} MB, and opens in {open_s(site / 'index.html'):.2f} s")
    time_checks(project, store)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch).resolve())
