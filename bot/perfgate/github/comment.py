"""Keeps exactly one comment of ours under a marker: edited in place, never duplicated.

A marker is a body's first line.
"""

import logging
from collections.abc import Sequence
from http import HTTPStatus

from perfgate.github.client import Client, GitHubError, RefusedError
from perfgate.github.payloads import Comment

# GitHub's error speaks of 65,536 characters for a comment or an issue, so this many bytes fit.
MAX_BODY_BYTES = 65_535

log = logging.getLogger(__name__)


def own_comments(client: Client, number: int, marker: str) -> list[Comment]:
    """Oldest first. Anyone can copy the marker, so the author has to match as well."""
    return [
        comment
        for comment in client.each(Comment, f"issues/{number}/comments")
        if comment.body.startswith(marker) and client.is_own(comment.user)
    ]


def keep_comment(client: Client, number: int, body: str, existing: Sequence[Comment]) -> None:
    """Make `body` the one comment under its marker. `existing` is what `own_comments` found."""
    if _keep_oldest(client, existing, body):
        return
    add_comment(client, number, body)
    # Another job may have made one at the same moment. Both keep the oldest, so one is left.
    try:
        _keep_oldest(client, own_comments(client, number, marker_of(body)), body)
    except GitHubError as error:
        log.warning("could not look for duplicate comments: %s", error)


def add_comment(client: Client, number: int, body: str) -> None:
    """Post a comment. Its marker is how a retry tells that the first try got through."""
    comment = client.create(
        Comment,
        f"issues/{number}/comments",
        {"body": body},
        find=lambda: next(iter(own_comments(client, number, marker_of(body))), None),
    )
    client.learn_login(comment.user)


def delete_comments(client: Client, comments: Sequence[Comment]) -> None:
    for comment in comments:
        _change(client, "DELETE", comment)


def marker_of(body: str) -> str:
    return body.partition("\n")[0].rstrip()


def _keep_oldest(client: Client, comments: Sequence[Comment], body: str) -> bool:
    """Write `body` to the oldest comment that is still there, and delete the later ones."""
    for index, comment in enumerate(comments):
        if comment.body == body or _change(client, "PATCH", comment, {"body": body}):
            delete_comments(client, comments[index + 1 :])
            return True
    return False


def _change(
    client: Client, verb: str, comment: Comment, fields: dict[str, str] | None = None
) -> bool:
    """False if somebody has deleted the comment."""
    try:
        client.send(verb, f"issues/comments/{comment.id}", fields)
    except RefusedError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        return False
    return True
