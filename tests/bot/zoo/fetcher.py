"""Another process that fetches models on request, and answers with the path or the error."""

import subprocess
import sys

SCRIPT = """
import pathlib, sys
from perfgate.errors import PerfgateError
from perfgate.zoo import Entry, fetch_model
print("started", flush=True)
for line in sys.stdin:
    source, _, sha256 = line.strip().partition(" ")
    try:
        entry = Entry(name="m", source=source, sha256=sha256 or None)
        print(fetch_model(entry, pathlib.Path()), flush=True)
    except PerfgateError as error:
        print(type(error).__name__, error, flush=True)
"""


class Fetcher(subprocess.Popen):
    def __init__(self, env=None):
        command = [sys.executable, "-c", SCRIPT]
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env)
        self.answer()

    def ask(self, source, sha256=""):
        print(source, sha256, file=self.stdin, flush=True)
        return self

    def answer(self):
        return self.stdout.readline().strip()
