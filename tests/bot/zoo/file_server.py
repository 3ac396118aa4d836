"""A loopback web server that also answers as the hub does, and misbehaves on request."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "a" * 40


class FileServer(ThreadingHTTPServer):
    """`files` maps a path to its bytes, to an HTTP status, or to a URL to redirect to.

    With a `token`, it serves only the bearer of that. `error_codes` has the hub's word for why a
    path is refused. `headers` are sent with each answer, in place of the usual ones.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.error_codes = {}
        self.headers = {}
        self.downloads = []
        self.token = None
        self.truncate = False
        self.half_sent = threading.Event()
        self.may_finish = threading.Event()
        self.may_finish.set()

    def handle_error(self, request, client_address):
        """Tests kill their clients on purpose."""


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self._send_headers()

    def do_GET(self):
        if body := self._send_headers():
            self.server.downloads.append(self.path)
            self.wfile.write(body[: len(body) // 2])
            self.server.half_sent.set()
            self.server.may_finish.wait()
            if not self.server.truncate:
                self.wfile.write(body[len(body) // 2 :])

    def _send_headers(self):
        answer = self.server.files.get(self.path.partition("?")[0], 404)
        if self.server.token and self.headers["Authorization"] != f"Bearer {self.server.token}":
            answer = 401
        body = answer if isinstance(answer, bytes) else b""
        if isinstance(answer, str):
            self.send_response(302)
            self.send_header("Location", answer)
        else:
            self.send_response(200 if body else answer)
        if code := self.server.error_codes.get(self.path):
            self.send_header("X-Error-Code", code)
        self.send_header("Content-Length", str(len(body)))
        for name, value in (
            {"ETag": hashlib.sha256(body).hexdigest()} | self.server.headers
        ).items():
            self.send_header(name, value)
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        return body

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with FileServer() as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield server
        finally:
            server.may_finish.set()
            server.shutdown()
            thread.join()
