"""Downloads a model from a URL."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import requests

from perfgate.errors import PerfgateError, RunError, UsageError
from perfgate.zoo.sources import is_safe_to_download

_STALL_TIMEOUT_S = 60
_CHUNK_BYTES = 1024**2
# A date has whole seconds, so that of a file that was just written may not change with the next.
_SETTLED = timedelta(seconds=2)
_PASSING_REFUSALS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
# A login form or a file viewer comes with status 200, as the model would.
_WEB_PAGE_START = re.compile(rb"\s*<(!doctype html|html)", re.IGNORECASE)


def token_variable(url: str) -> str:
    """The variable that holds the token for a URL's host, as PERFGATE_MODELS_EXAMPLE_COM_TOKEN.

    A zoo is part of the change under test, so it must not be able to choose where a token goes.
    Hence the host names the variable, and no two hosts name the same one.
    """
    host = urlsplit(url).hostname or ""
    if re.fullmatch(r"[a-z0-9]+((\.|-+)[a-z0-9]+)*", host):
        return f"PERFGATE_{host.upper().replace('-', '__').replace('.', '_')}_TOKEN"
    return f"PERFGATE__{host.encode().hex().upper()}_TOKEN"


def download_url(url: str, path: Path, token: str | None = None) -> None:
    """Stream a URL into a file. A body that ends early is an error."""
    with _request("GET", url, token) as response:
        _check_status(url, response)
        with path.open("wb") as file:
            file.writelines(response.iter_content(_CHUNK_BYTES))
    _refuse_web_page(url, path)


def served_version(url: str, token: str | None = None) -> str | None:
    """Text that changes whenever the file does, or None if the server gives no such thing."""
    with _request("HEAD", url, token) as response:
        headers: Mapping[str, str] = (
            response.headers if response.status_code == HTTPStatus.OK else {}
        )
    tag, modified = headers.get("ETag", ""), headers.get("Last-Modified", "")
    try:
        age = parsedate_to_datetime(headers.get("Date", "")) - parsedate_to_datetime(modified)
        # Many servers make the tag of the date too.
        is_telling = age >= _SETTLED
    except (TypeError, ValueError):
        is_telling = bool(tag) and not tag.startswith("W/")
    return f"{tag} {modified} {headers.get('Content-Length')}" if is_telling else None


@contextmanager
def _request(method: str, url: str, token: str | None) -> Iterator[requests.Response]:
    """`requests` does not pass the token on where a redirect leaves the host."""

    def authorise(request: requests.PreparedRequest) -> requests.PreparedRequest:
        # The URL as it is sent: two parsers can disagree on the host of an odd one.
        if token and token_variable(request.url or "") == token_variable(url):
            request.headers["Authorization"] = f"Bearer {token.strip()}"
        return request

    if token and not re.fullmatch(r"[!-~]+", token.strip()):
        raise UsageError(f"{token_variable(url)} holds more than a token; correct it")
    try:
        with requests.request(
            method,
            url,
            auth=authorise if token else None,
            stream=True,
            timeout=_STALL_TIMEOUT_S,
            hooks={"response": _refuse_unsafe_redirect},
        ) as response:
            yield response
    # `requests` lets through the ValueError of an address that cannot be parsed.
    except (requests.RequestException, ValueError) as error:
        raise _explain(error, url) from error


def public_url(url: str) -> str:
    """Drop the password and the query, which may hold secrets, from a URL that will be shown."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _refuse_unsafe_redirect(response: requests.Response, **_: object) -> None:
    if response.is_redirect:
        target = urljoin(response.url, response.headers["location"])
        if not is_safe_to_download(target):
            cause = f"{public_url(response.url)} redirects to {public_url(target)}"
            raise UsageError(f"{cause}, which is not https; host the model elsewhere")


def _check_status(url: str, response: requests.Response) -> None:
    status = response.status_code
    if status == HTTPStatus.OK:
        return
    cause = f"{public_url(url)} answered with HTTP {status}"
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in _PASSING_REFUSALS:
        raise RunError(f"{cause}; try again later")
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        raise UsageError(f"{cause}; put a token that may read it in {token_variable(url)}")
    raise UsageError(f"{cause}; check the address in `source`")


def _refuse_web_page(url: str, path: Path) -> None:
    with path.open("rb") as file:
        if _WEB_PAGE_START.match(file.read(_CHUNK_BYTES)):
            fix = f"use the address of the raw file, and for a private one {token_variable(url)}"
            raise UsageError(f"{public_url(url)} is a web page, not a model; {fix}")


def _explain(error: Exception, url: str) -> PerfgateError:
    """The exception's own text would repeat the URL with its query, which may be a signature."""
    cause = f"the download of {public_url(url)} failed ({type(error).__name__})"
    match error:
        case requests.exceptions.SSLError():
            fix = "if a private authority signed its certificate, name that in REQUESTS_CA_BUNDLE"
            return RunError(f"{cause}; {fix}")
        case requests.exceptions.ProxyError() | requests.exceptions.InvalidProxyURL():
            return RunError(f"{cause}; check HTTPS_PROXY and NO_PROXY")
        case ValueError() | requests.TooManyRedirects():
            return UsageError(f"{cause}; check the address in `source`, and where it redirects to")
    return RunError(f"{cause}; check the address and the network, then try again")
