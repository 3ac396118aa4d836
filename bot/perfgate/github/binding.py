"""Which of a commit's pull requests a run was for. GitHub's event does not say."""

from collections.abc import Sequence

from perfgate.github.checkout import find_base
from perfgate.github.client import Client
from perfgate.github.ignored import is_ignored, named_paths
from perfgate.github.journal import Journal
from perfgate.github.payloads import PullRequest
from perfgate.github.pulls import changed_files
from perfgate.github.submission import Submission


def choose_pull(
    client: Client, submission: Submission, pulls: Sequence[PullRequest], journal: Journal
) -> PullRequest | None:
    """The reports only choose among `pulls`, which GitHub says have the run's commit as head."""
    origin, measured = submission.origin, submission.delivery.base
    if origin.pull_request or len(pulls) < 2:
        return origin.pull_request or next(iter(pulls), None)

    def likeness(pull: PullRequest) -> tuple[int, ...]:
        result, clone = journal.result_for(pull), submission.checkout.clone
        bases = (pull.base and pull.base.sha, clone and clone.tip(pull.base_branch))
        return (
            not is_off_base(submission, pull),
            result is not None and result.run_id == origin.run_id,
            measured in bases if measured else was_rightly_skipped(client, submission, pull),
            result is None,
            -pull.number,
        )

    return max(pulls, key=likeness)


def is_off_base(submission: Submission, pull: PullRequest) -> bool:
    """Whether the clone shows that the reports compared with another base than this one's."""
    clone, measured = submission.checkout.clone, submission.delivery.base
    if not (clone and measured and clone.tip(pull.base_branch)) or clone.is_shallow():
        return False
    return find_base(submission.checkout, pull, measured) not in (None, measured)


def was_rightly_skipped(client: Client, submission: Submission, pull: PullRequest | None) -> bool:
    """Whether no report came because the change touches only ignored paths."""
    origin, delivery, clone = submission.origin, submission.delivery, submission.checkout.clone
    announced = pull.base.sha if pull and pull.base else origin.base_commit
    if delivery.runs or delivery.unreadable or origin.bad_ending or announced is None:
        return False
    if clone and (newest := submission.rules_commit(pull, None)) and clone.obtain(origin.commit):
        # The planner saw a test merge into one of these, or into a commit between them.
        merges = {base: clone.merged_tree(base, origin.commit) for base in (newest, announced)}
        if any(merges.values()):
            return any(
                merged and submission.plan(base).skips(clone, base, merged)
                for base, merged in merges.items()
            )
    # Without the history, or after a conflict, there is only GitHub's list of the head's changes.
    on_disk = clone.resolve("HEAD") if clone else None
    plan = submission.plan(on_disk if submission.checkout.is_default_branch else None)
    paths = changed_files(client, announced, origin.commit) if plan.ignore_paths else None
    named = named_paths(clone, on_disk, plan.zoos) if clone and on_disk else ()
    return paths is not None and is_ignored(paths, plan.ignore_paths, named)
