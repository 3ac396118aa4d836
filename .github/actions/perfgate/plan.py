"""Gives the jobs that measure a change, and the options with which `publish` expects them."""

import json
import os
import posixpath
import secrets
import sys
from pathlib import Path
from typing import Any

from perfgate.cli.terminal import as_text
from perfgate.errors import PerfgateError, UsageError
from perfgate.github.checkout import Clone, find_clone, with_token
from perfgate.github.plan import StepInputs, read_plan, read_settings
from perfgate.workflow_settings import HOSTED_GPU_ADVICE, parse_runners


def main() -> None:
    runners, strict = os.environ.get("RUNNERS", "").strip(), os.environ.get("STRICT", "").lower()
    if strict not in ("", "true", "false"):
        raise UsageError("set the action's `strict` to true or false")
    inputs = StepInputs(
        zoos=(posixpath.normpath(os.environ.get("ZOO") or "models.yaml"),),
        runners=parse_runners(runners) if runners else (),
        ignore_paths=tuple(
            filter(None, map(str.strip, os.environ.get("IGNORE_PATHS", "").split("\n")))
        ),
        strict=strict == "true",
    )
    # `publish` reads the base's settings itself: it alone knows the base of the run that it posts.
    options = ["--planned", *(f"--ignore-path={glob}" for glob in inputs.ignore_paths)]
    if inputs.runners:
        listed = [runner.model_dump(mode="json", exclude_none=True) for runner in inputs.runners]
        options.append(f"--runners={json.dumps(listed)}")
    if inputs.strict:
        options.append("--strict")
    write_outputs(expectations="\n".join(options))
    if os.environ.get("COMMAND") != "publish":
        plan_jobs(inputs)


def plan_jobs(inputs: StepInputs) -> None:
    name = os.environ["GITHUB_EVENT_NAME"]
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    clone = find_clone(Path.cwd(), with_token(os.environ, os.environ.get("GITHUB_SERVER_URL", "")))
    if clone is None:
        raise UsageError("there is no repository here; check it out before this step")
    head = clone.resolve("HEAD")
    read_settings(clone, head)  # a mistake must stop its own change, and not all later ones
    base = find_base(clone, name, event)
    default_branch = event.get("repository", {}).get("default_branch", "")
    is_change = base and name != "push"
    plan = read_plan(inputs, clone, base if is_change else head, default_branch)
    only = os.environ.get("ONLY_RUNNER")
    jobs = [job | {"base": base} for job in plan.jobs() if only in (None, "", job["name"])]
    if not jobs:
        names = ", ".join(runner.name for runner in plan.runners)
        raise UsageError(f"no runner is named {only!r}; choose from {names}")
    for runner in plan.runners:
        if runner.may_be_hosted_gpu:
            print(f"::notice::If runner {runner.name} is GitHub's: {HOSTED_GPU_ADVICE}.")
    write_outputs(
        measure=json.dumps(not (base and plan.skips(clone, base, "HEAD"))),
        matrix=json.dumps({"include": jobs}),
    )


def find_base(clone: Clone, name: str, event: dict[str, Any]) -> str:
    """The commit that the change was made on, or "" where the event is about no change."""
    candidates = {
        # The test merge commit's first parent; the event's own `base.sha` can lag behind it.
        "pull_request": ["HEAD^1"],
        "merge_group": [event.get("merge_group", {}).get("base_sha")],
        "push": [event.get("before"), "HEAD^1"],  # `before` is gone after a forced push
    }
    return next(filter(None, map(clone.resolve, filter(None, candidates.get(name, [])))), "")


def write_outputs(**outputs: str) -> None:
    delimiter = secrets.token_hex(16)
    with Path(os.environ["GITHUB_OUTPUT"]).open("a", encoding="utf-8") as file:
        for name, value in outputs.items():
            file.write(f"{name}<<{delimiter}\n{value}\n{delimiter}\n")


if __name__ == "__main__":
    try:
        main()
    except PerfgateError as error:
        message = as_text(" ".join(error.message.split())).replace("%", "%25")
        print(f"::error::Cannot plan the jobs: {message}. See perfgate's docs/runners.md.")
        sys.exit(error.exit_code)
