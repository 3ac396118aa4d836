"""A GitHub on loopback: the endpoints that perfgate uses, with real paging, limits and faults."""

import itertools
import json
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

REPOSITORY = "acme/engine"
REPOSITORY_ID = 41
TOKEN = "ghs_0nlyForTheLoopbackFake"
ACTIONS = "github-actions[bot]"
MAX_BODY_BYTES = 65_535
NOT_ACCESSIBLE = "Resource not accessible by integration"
ROOT = "/repos/{owner}/{repo}"

ROUTES = {}


def route(verb, template):
    """Register a handler under the path template that GitHub's OpenAPI description uses."""

    def register(handler):
        ROUTES[verb, template] = handler
        return handler

    return register


class ApiError(Exception):
    def __init__(self, status, message):
        self.status, self.message = status, message


@dataclass
class Fault:
    """Spoils the next `times` requests that match. With no `status`, the connection drops."""

    verb: str
    path: str
    status: int | None
    message: str = "Server Error"
    headers: dict = field(default_factory=dict)
    after_effect: bool = False
    times: int = 1


@dataclass
class Exchange:
    verb: str
    path: str
    query: dict
    body: dict | None
    template: str | None = None
    status: int | None = None
    answer: object = None
    headers: dict = field(default_factory=dict)


class FakeGitHub:
    """`login` is who the token acts as; only a person's token may ask `/user`."""

    def __init__(self, prefix="/api/v3"):
        self.login = ACTIONS
        self.read_only = False
        self.pulls, self.issues, self.comments = {}, {}, {}
        self.check_runs, self.statuses, self.reactions, self.reruns = [], [], [], []
        self.permissions, self.comparisons, self.runs = {}, {}, {}
        self.faults: list[Fault] = []
        self.traffic: list[Exchange] = []
        self.before_request: Callable[[Exchange], None] = lambda exchange: None
        self._ids = itertools.count(1000)
        self._prefix = prefix
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.github = self
        self.url = f"http://127.0.0.1:{self._server.server_port}{prefix}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def add_pull(self, number, head, base, *, fork=None, branch="topic", target="main"):
        home = {"id": REPOSITORY_ID, "full_name": REPOSITORY, "default_branch": "main"}
        self.pulls[number] = {
            "number": number,
            "state": "open",
            "merge_commit_sha": None,
            "head": {"sha": head, "ref": branch, "repo": fork or home},
            "base": {"sha": base, "ref": target, "repo": home},
        }
        return self.pulls[number]

    def add_comment(self, number, body, author):
        comment = {
            "id": next(self._ids),
            "body": body,
            "user": author and {"login": author},
            "issue_url": f"{self.url}/repos/{REPOSITORY}/issues/{number}",
        }
        self.comments[comment["id"]] = comment
        return comment

    def add_issue(self, title, body, author):
        number = max([*self.issues, *self.pulls], default=0) + 1
        issue = {"number": number, "title": title, "body": body, "state": "open"}
        self.issues[number] = issue | {"user": {"login": author}}
        return self.issues[number]

    def comments_on(self, number, author=...):
        return [
            comment
            for comment in self.comments.values()
            if comment["issue_url"].endswith(f"/{number}")
            and author in (..., (comment["user"] or {}).get("login"))
        ]

    def only_comment(self, number):
        """The body of the token's comment, of which there must be exactly one."""
        (comment,) = self.comments_on(number, self.login)
        return comment["body"]

    def status(self, sha):
        """The commit's newest status, which is the one that GitHub shows."""
        return next((status for at, status in reversed(self.statuses) if at == sha), {})

    def gate(self, sha):
        return self.status(sha).get("state")

    def writes(self):
        return [(sent.verb, sent.path) for sent in self.traffic if sent.verb != "GET"]

    def answer(self, exchange, authorization):
        """Fill in the exchange's status, answer and headers."""
        self.traffic.append(exchange)
        self.before_request(exchange)
        fault = self._take_fault(exchange)
        if fault is None or fault.after_effect:
            try:
                exchange.status, exchange.answer = self._dispatch(exchange, authorization)
            except ApiError as error:
                exchange.status, exchange.answer = error.status, {"message": error.message}
        if fault is not None:
            exchange.status, exchange.headers = fault.status, fault.headers
            exchange.answer = {"message": fault.message}

    def _take_fault(self, exchange):
        for fault in self.faults:
            if fault.times and fault.verb == exchange.verb and re.search(fault.path, exchange.path):
                fault.times -= 1
                return fault
        return None

    def _dispatch(self, exchange, authorization):
        if authorization not in (f"token {TOKEN}", f"Bearer {TOKEN}"):
            raise ApiError(401, "Bad credentials")
        path = exchange.path.removeprefix(self._prefix)
        path = path.replace(f"/repositories/{REPOSITORY_ID}/", f"/repos/{REPOSITORY}/")
        for (verb, template), handler in ROUTES.items():
            pattern = re.sub(r"{\w+}", "([^/]+)", template.replace(ROOT, f"/repos/{REPOSITORY}"))
            if verb == exchange.verb and (match := re.fullmatch(pattern, path)):
                exchange.template = template
                if self.read_only and verb != "GET":
                    raise ApiError(403, NOT_ACCESSIBLE)
                return handler(self, exchange, *match.groups())
        raise ApiError(404, "Not Found")

    def _page(self, exchange, items):
        size = min(int(exchange.query.get("per_page", 30)), 100)
        page = int(exchange.query.get("page", 1))
        if len(items) > page * size:
            # Like GitHub's, the link names the repository by its id.
            tail = re.split(f"{REPOSITORY}|repositories/{REPOSITORY_ID}", exchange.path)[1]
            query = urlencode(exchange.query | {"page": page + 1})
            link = f"{self.url}/repositories/{REPOSITORY_ID}{tail}?{query}"
            exchange.headers["Link"] = f'<{link}>; rel="next"'
        return items[(page - 1) * size : page * size]

    @route("GET", "/user")
    def _get_user(self, exchange):
        if self.login.endswith("[bot]"):
            raise ApiError(403, NOT_ACCESSIBLE)
        return 200, {"login": self.login}

    @route("GET", ROOT + "/pulls")
    def _list_pulls(self, exchange):
        def label(head):
            return head["repo"] and f"{head['repo']['full_name'].partition('/')[0]}:{head['ref']}"

        pulls = [pull for pull in self.pulls.values() if pull["state"] == exchange.query["state"]]
        return 200, self._page(
            exchange, [pull for pull in pulls if label(pull["head"]) == exchange.query["head"]]
        )

    @route("GET", ROOT + "/pulls/{pull_number}")
    def _get_pull(self, exchange, number):
        return 200, _find(self.pulls, number)

    @route("GET", ROOT + "/commits/{commit_sha}/pulls")
    def _list_commit_pulls(self, exchange, sha):
        return 200, [pull for pull in self.pulls.values() if pull["merge_commit_sha"] == sha]

    @route("GET", ROOT + "/compare/{basehead}")
    def _compare(self, exchange, basehead):
        if basehead not in self.comparisons:
            raise ApiError(404, "Not Found")
        comparison = self.comparisons[basehead]
        return 200, comparison | {"files": comparison.get("files", [])[:300]}

    @route("GET", ROOT + "/issues/{issue_number}/comments")
    def _list_comments(self, exchange, number):
        _find(self.pulls | self.issues, number)
        return 200, self._page(exchange, self.comments_on(number))

    @route("POST", ROOT + "/issues/{issue_number}/comments")
    def _create_comment(self, exchange, number):
        _find(self.pulls | self.issues, number)
        return 201, self.add_comment(number, _limited(exchange.body["body"]), self.login)

    @route("PATCH", ROOT + "/issues/comments/{comment_id}")
    def _edit_comment(self, exchange, comment_id):
        comment = _find(self.comments, comment_id)
        comment["body"] = _limited(exchange.body["body"])
        return 200, comment

    @route("DELETE", ROOT + "/issues/comments/{comment_id}")
    def _delete_comment(self, exchange, comment_id):
        del self.comments[_find(self.comments, comment_id)["id"]]
        return 204, None

    @route("POST", ROOT + "/issues/comments/{comment_id}/reactions")
    def _react(self, exchange, comment_id):
        self.reactions.append(exchange.body["content"])
        return 201, {"id": next(self._ids), "content": exchange.body["content"]}

    @route("GET", ROOT + "/issues")
    def _list_issues(self, exchange):
        pulls = [
            {"number": number, "state": pull["state"], "pull_request": {}}
            for number, pull in self.pulls.items()
        ]
        issues = [*reversed(self.issues.values()), *pulls]
        wanted = exchange.query.get("state", "open")
        return 200, self._page(exchange, [one for one in issues if wanted in ("all", one["state"])])

    @route("POST", ROOT + "/issues")
    def _create_issue(self, exchange):
        title, body = _limited(exchange.body["title"], 256), _limited(exchange.body["body"])
        return 201, self.add_issue(title, body, self.login)

    @route("PATCH", ROOT + "/issues/{issue_number}")
    def _edit_issue(self, exchange, number):
        issue = _find(self.issues, number)
        changes = dict(exchange.body)
        if len(changes.get("body", "").encode()) > MAX_BODY_BYTES:
            del changes["body"]  # GitHub answers 200 and keeps the old body
        issue.update(changes)
        return 200, issue

    @route("GET", ROOT + "/commits/{ref}/check-runs")
    def _list_check_runs(self, exchange, sha):
        """perfgate only reads them: version 0.1.0 set the gate as one."""
        name = exchange.query["check_name"]
        runs = [run for run in self.check_runs if (run["head_sha"], run["name"]) == (sha, name)]
        return 200, {"total_count": len(runs), "check_runs": self._page(exchange, runs[::-1])}

    @route("GET", ROOT + "/commits/{ref}/statuses")
    def _list_statuses(self, exchange, sha):
        return 200, self._page(exchange, [one for at, one in reversed(self.statuses) if at == sha])

    @route("POST", ROOT + "/statuses/{sha}")
    def _create_status(self, exchange, sha):
        description = exchange.body["description"]
        if len(description) > 140 or any(ord(character) > 0xFFFF for character in description):
            raise ApiError(422, "Validation Failed")
        self.statuses.append((sha, {"id": next(self._ids)} | exchange.body))
        return 201, self.statuses[-1][1]

    @route("GET", ROOT + "/collaborators/{username}/permission")
    def _get_permission(self, exchange, login):
        return 200, {"permission": self.permissions.get(login, "read")}

    @route("GET", ROOT + "/actions/runs/{run_id}")
    def _get_run(self, exchange, run_id):
        return 200, _find(self.runs, run_id)

    @route("POST", ROOT + "/actions/runs/{run_id}/rerun")
    def _rerun(self, exchange, run_id):
        if int(run_id) in self.reruns:
            raise ApiError(403, "This workflow is already running")
        self.reruns.append(int(run_id))
        return 201, {}


def _find(table, key):
    if int(key) not in table:
        raise ApiError(404, "Not Found")
    return table[int(key)]


def _limited(text, max_bytes=MAX_BODY_BYTES):
    if len(text.encode()) > max_bytes:
        raise ApiError(422, "Validation Failed")
    return text


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        address = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.loads(sent) if sent else None
        exchange = Exchange(self.command, address.path, dict(parse_qsl(address.query)), body)
        self.server.github.answer(exchange, self.headers.get("Authorization"))
        if exchange.status is None:
            return
        answer = b"" if exchange.answer is None else json.dumps(exchange.answer).encode()
        exchange.answer = json.loads(answer or "null")  # a snapshot, which later edits leave alone
        self.send_response(exchange.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(answer)}
        for name, value in (headers | exchange.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_POST = do_PATCH = do_DELETE = _serve

    def log_message(self, *_):
        pass
