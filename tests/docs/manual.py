"""The manual's pages as GitHub shows them: their commands, code spans, links and headings."""

import re
from functools import cache
from html.parser import HTMLParser
from pathlib import Path

import cmarkgfm

ROOT = Path(__file__).parents[2]
PAGES = [
    path.relative_to(ROOT).as_posix()
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
]
_FOR_CONTRIBUTORS = ("CONTRIBUTING.md", "docs/code-map.md")
# A block without a language counts too, so that no command can hide in one.
_SHELLS = ("sh", "bash", "shell", "console", "")


class Page(HTMLParser):
    """`commands` are the lines of its shell blocks, `spans` its inline code, `code` all of it."""

    def __init__(self, markdown):
        super().__init__()
        self.commands, self.spans, self.links, self.anchors = [], [], [], []
        self.code = []
        self._language, self._code, self._heading = None, "", ""
        self.feed(cmarkgfm.github_flavored_markdown_to_html(markdown))

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        if tag == "pre":
            self._language = attributes.get("lang", "")
        elif tag == "code":
            self._code = ""
        elif tag in ("a", "img"):
            self.links.append(attributes.get("href") or attributes.get("src"))
        elif re.fullmatch(r"h\d", tag):
            self._heading = ""

    def handle_data(self, data):
        self._code += data
        self._heading += data

    def handle_endtag(self, tag):
        if tag == "code":
            self.code.append(self._code)
        if tag == "pre":
            self._language = None
        elif tag == "code" and self._language is None:
            self.spans.append(self._code)
        elif tag == "code" and self._language in _SHELLS:
            lines = re.sub(r"\s*\\\n\s*", " ", self._code).splitlines()
            self.commands += filter(None, (re.sub(r"(^|\s)#.*", "", x).strip() for x in lines))
        elif re.fullmatch(r"h\d", tag):
            self.anchors.append(re.sub(r"[^\w -]", "", self._heading.lower()).replace(" ", "-"))


@cache
def read(name):
    return Page((ROOT / name).read_text(encoding="utf-8"))


@cache
def shows(name):
    """Whether the users' pages have this name in their code. `.name` asks for an attribute."""
    start = r"\w" if name.startswith(".") else r"(?<![\w-])"
    pages = (page for page in PAGES if page not in _FOR_CONTRIBUTORS)
    code = "\n".join(text for page in pages for text in read(page).code)
    return re.search(rf"{start}{re.escape(name)}(?![\w-])", code) is not None
