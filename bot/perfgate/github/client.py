"""One repository's REST API, with retries that never repeat a write that took effect.

This is the only module that imports PyGithub. Its own retries are off: they send a POST again
after a 5xx, which duplicates comments, and give up on a PATCH, which loses verdicts.
"""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from http import HTTPStatus
from time import sleep, time
from typing import Any, TypeVar
from urllib.parse import urlsplit

from github import Auth, Github, GithubException
from pydantic import ValidationError
from requests import RequestException
from requests.utils import parse_header_links

from perfgate.errors import RunError, UsageError
from perfgate.github.payloads import Payload, User
from perfgate.records.fields import first_mistake

ACTIONS_LOGIN = "github-actions[bot]"

ATTEMPTS = 5
# Once one request has used them all, the server is likely down for the others too.
ATTEMPTS_IN_OUTAGE = 3
FIRST_PAUSE_S = 0.5
# GitHub asks for at least a minute when a rate limit does not say how long it lasts.
FIRST_RATE_LIMIT_PAUSE_S = 60.0
# For all requests together, so that the job ends with a message and not by its timeout.
PATIENCE_S = 900.0
PAGE_SIZE = 100
MAX_PAGES = 100

Fields = Mapping[str, object]
P = TypeVar("P", bound=Payload)
T = TypeVar("T")

log = logging.getLogger(__name__)


class GitHubError(RunError):
    """A request that failed. `status` is None where no usable answer came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class RefusedError(GitHubError):
    """A 4xx answer that is no rate limit: asking again would not help."""


class _TransientError(GitHubError):
    """A fault that may pass. `pause_s` is the server's own wish, where it has one."""

    def __init__(self, message: str, status: int | None = None, pause_s: float | None = None):
        super().__init__(message, status)
        self.pause_s = pause_s

    def pause_after(self, attempt: int) -> float:
        if self.pause_s is not None:
            return self.pause_s
        rate_limited = self.status in (HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS)
        return (FIRST_RATE_LIMIT_PAUSE_S if rate_limited else FIRST_PAUSE_S) * 2.0 ** (attempt - 1)


class Client:
    """Paths are relative to the repository, as in `issues/1/comments`.

    `login` is who the token posts as, for tokens that may not ask: those of Actions and of Apps.
    """

    def __init__(self, api_url: str, repository: str, token: str, login: str = ACTIONS_LOGIN):
        if not re.fullmatch(r"[!-~]+", token):
            raise UsageError("GITHUB_TOKEN is empty or no token; set it, or use --dry-run")
        address = urlsplit(api_url)
        if address.scheme not in ("http", "https") or not address.hostname:
            raise UsageError("GITHUB_API_URL is no http(s) address; set it to the API's root")
        self._requester = Github(
            auth=Auth.Token(token),
            base_url=api_url.rstrip("/"),
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=None,
        ).requester
        self._root = f"/repos/{repository}"
        self._token = token
        self._login = login
        self._patience_s = PATIENCE_S
        self._attempts = ATTEMPTS

    def get(self, kind: type[P], path: str) -> P:
        return _parse(kind, self._request("GET", f"{self._root}/{path}")[1], path)

    def each(
        self,
        kind: type[P],
        path: str,
        query: Fields | None = None,
        *,
        key: str | None = None,
        max_pages: int = MAX_PAGES,
    ) -> Iterator[P]:
        """A list's items, fetched a page at a time. `key` names the list inside each page."""
        url: str | None = f"{self._root}/{path}"
        query = {**(query or {}), "per_page": PAGE_SIZE}
        for _ in range(max_pages):
            if url is None:
                return
            headers, page = self._request("GET", url, query=query)
            items = page.get(key) if key and isinstance(page, dict) else page
            if not isinstance(items, list):
                raise GitHubError(f"the answer about {path} is no list; check GITHUB_API_URL")
            yield from (_parse(kind, item, path) for item in items)
            links = parse_header_links(headers.get("link", ""))
            url = next((link["url"] for link in links if link.get("rel") == "next"), None)
            query = None

    def send(self, verb: str, path: str, fields: Fields | None = None) -> None:
        """A write that does no harm if it arrives twice."""
        self._request(verb, f"{self._root}/{path}", fields=fields)

    def create(self, kind: type[P], path: str, fields: Fields, find: Callable[[], P | None]) -> P:
        """POST once. A failed request may have taken effect, so `find` looks before each retry."""

        def attempt(number: int) -> P:
            if number > 1 and (created := find()) is not None:
                return created
            return _parse(kind, self._once("POST", f"{self._root}/{path}", fields=fields)[1], path)

        return self._retry(attempt)

    def is_own(self, author: User | None) -> bool:
        """Whether this token, or the account named as `login`, wrote what `author` signed."""
        return author is not None and (
            author.login == self._login or author.login == self._token_owner
        )

    def learn_login(self, author: User | None) -> None:
        """Take note of who signed something that this token has just written."""
        if author is not None and not self.is_own(author):
            log.warning("this token posts as %s; pass that as --author", author.login)
            self._login = author.login

    @cached_property
    def _token_owner(self) -> str | None:
        try:
            return _parse(User, self._request("GET", "/user")[1], "/user").login
        except RefusedError:
            return None

    def _request(
        self, verb: str, url: str, *, query: Fields | None = None, fields: Fields | None = None
    ) -> tuple[dict[str, str], Any]:
        return self._retry(lambda _: self._once(verb, url, query=query, fields=fields))

    def _retry(self, attempt: Callable[[int], T]) -> T:
        number = 1
        while True:
            try:
                return attempt(number)
            except _TransientError as fault:
                pause_s = fault.pause_after(number)
                if number >= self._attempts or pause_s > self._patience_s:
                    self._attempts = ATTEMPTS_IN_OUTAGE
                    raise GitHubError(f"{fault}; run this job again later", fault.status) from None
                log.info("%s; trying again in %.3g s", fault, pause_s)
                self._patience_s -= pause_s
                sleep(pause_s)
            number += 1

    def _once(
        self, verb: str, url: str, *, query: Fields | None = None, fields: Fields | None = None
    ) -> tuple[dict[str, str], Any]:
        # Causes are dropped (`from None`) because their text may quote the request's headers.
        request = f"{verb} {urlsplit(url).path.removeprefix(self._root + '/')}"
        try:
            return self._requester.requestJsonAndCheck(
                verb, url, parameters=dict(query or {}), input=fields
            )
        except GithubException as error:
            raise self._classify(request, error) from None
        except (RequestException, ValueError) as error:
            raise _TransientError(f"{request} got no answer ({type(error).__name__})") from None
        except (AssertionError, AttributeError, RuntimeError):
            # How PyGithub reports a link or redirect to another host, and errors of an odd shape.
            raise GitHubError(f"{request} got an unusable answer; check GITHUB_API_URL") from None

    def _classify(self, request: str, error: GithubException) -> GitHubError:
        headers = error.headers or {}
        said = str(error.data.get("message", "")) if isinstance(error.data, dict) else ""
        said = " ".join(said.replace(self._token, "***").split())[:200]
        message = f"{request} got {error.status} {said}".rstrip()
        pause_s = _requested_pause_s(headers)
        rate_limited = error.status == HTTPStatus.TOO_MANY_REQUESTS or (
            error.status == HTTPStatus.FORBIDDEN
            and (pause_s is not None or "rate limit" in said.lower())
        )
        if rate_limited or error.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            return _TransientError(message, error.status, pause_s)
        return RefusedError(message, error.status)


def _requested_pause_s(headers: Mapping[str, str]) -> float | None:
    if (retry_after := headers.get("retry-after", "")).isdecimal():
        return float(retry_after)
    reset = headers.get("x-ratelimit-reset", "")
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(int(reset) - time(), 0.0) + 1.0  # the header is rounded to seconds
    return None


def _parse(kind: type[P], data: object, path: str) -> P:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        raise GitHubError(f"the answer about {path} is unusable: {first_mistake(error)}") from None
