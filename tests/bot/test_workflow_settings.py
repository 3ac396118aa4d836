"""`.github/perfgate.yml`."""

from pathlib import Path

import pytest

import perfgate.scaffold
from perfgate.errors import UsageError
from perfgate.workflow_settings import SETTINGS_PATH, WorkflowSettings, find_settings


def read(content, path=SETTINGS_PATH):
    return find_settings({path: content.encode() if isinstance(content, str) else content}.get)


def test_the_file_that_init_writes_and_an_empty_one_mean_the_defaults():
    written = Path(perfgate.scaffold.__file__).with_name("copies") / "perfgate.yml"

    assert read(written.read_bytes()) == read("# nothing yet") == WorkflowSettings()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("path", [SETTINGS_PATH, ".github/perfgate.yaml"])
def test_a_file_as_people_save_it_gives_the_clean_files_result(encoding, path):
    text = (
        "runners:\r\n- {name: 4090, labels: gpu, zoo: '.\\a\\m.yaml'}\r\nignore_paths: /site/\r\n"
    )

    settings = read(text.encode(encoding), path)

    (runner,) = settings.runners
    assert (runner.name, runner.labels, runner.target) == ("4090", ("gpu",), "cuda")
    assert (runner.zoo, settings.ignore_paths) == (("a/m.yaml",), ("site/*",))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("runners: [", ".github/perfgate.yml:1: this is not valid YAML"),
        ("strict: true\nstrict: false", ":2: 'strict' is already set on line 1"),
        ("ignore-paths: []", "unknown key 'ignore-paths'; did you mean 'ignore_paths'"),
        ("runners: []", "at least one value"),
        ("runners:\n- name: a\n  label: x", ":3: unknown key 'label'; did you mean 'labels'"),
        ("runners: [{labels: x}, {labels: y}]", "same name"),
        ("runners: [{labels: x, target: auto}]", "'cpu' or 'cuda'"),
        ("runners: [{labels: x, name: a b}]", "only letters"),
        ("runners: [{labels: x, shards: 0}]", "runners.shards: cannot use '0'"),
        ("runners: [{labels: x, shards: 200, zoo: [a, b]}]", "400 jobs"),
    ],
)
def test_a_mistake_is_named(text, problem):
    with pytest.raises(UsageError, match=problem):
        read(text)


def test_two_files_are_refused():
    with pytest.raises(UsageError, match="keep one"):
        find_settings(lambda path: b"")
