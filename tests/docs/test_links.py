"""The manual's relative links, and the tests that it names, lead somewhere."""

import os
import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.manual import PAGES, ROOT, read


def relative_links(page):
    """Each one's file, from the repository's root, and its anchor."""
    for link in map(urlsplit, read(page).links):
        if not link.scheme:
            file = os.path.normpath(f"{page}/../{unquote(link.path)}") if link.path else page
            yield file, link.fragment


def leads_somewhere(file, anchor):
    return (ROOT / file).exists() and (not anchor or anchor in read(file).anchors)


@pytest.mark.parametrize("page", PAGES)
def test_each_relative_link_has_its_file_and_heading(page):
    assert [link for link in relative_links(page) if not leads_somewhere(*link)] == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES) - {file for file, _ in relative_links("README.md")} == {"README.md"}


# CONTRIBUTING.md names the files that its reader is about to write.
@pytest.mark.parametrize("page", [page for page in PAGES if page != "CONTRIBUTING.md"])
def test_each_test_file_that_a_page_names_exists(page):
    named = [span for span in read(page).spans if re.fullmatch(r"tests/[\w./-]+", span)]
    assert [path for path in named if not (ROOT / path).exists()] == []
