"""Whatever a parser is given, it answers with a sound value or with its own kind of refusal.

The zoo, results tables and the engine's model reader have such tests beside their others.
"""

import base64
import io
import json
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import numpy_helper

from perfgate.backends.parsers import parse_output
from perfgate.backends.plans import read_plan
from perfgate.cli.cache import parse_size
from perfgate.cli.options import parse_shard
from perfgate.errors import UsageError
from perfgate.github.commands import find_command
from perfgate.github.events import find_origin, read_job
from perfgate.github.hidden import hide, reveal
from perfgate.judge import judge_runs
from perfgate.logs import clean_log, find_cause, printable
from perfgate.records import (
    MAX_LATENCY_MS,
    MIN_LATENCY_MS,
    OutputError,
    Report,
    Run,
    from_json,
    to_json,
)
from perfgate.render import render_markdown
from perfgate.render.dashboard.links import web_address
from perfgate.store import layout
from perfgate.store.outline import read_outline
from perfgate.system.arrays import read_arrays, write_arrays
from perfgate.system.failure import SideError
from perfgate.zoo import Parser, RegexParser
from perfgate.zoo.single import parse_input_dim
from perfgate.zoo.sources import HubSource, UrlSource, parse_source
from perfgate.zoo.tensor_files import read_tensor
from tests.bot.github import actions
from tests.bot.runs import case, run
from tests.fuzzing import mangled, seeded, spliced

FORMATS = Path(__file__).parents[1] / "golden/formats"
ARRAY = np.arange(6, dtype=np.float32).reshape(2, 3)
NUMBERS = ("0", "1", "-", ".", ",", "e999", "nan", "²", "٣", "9" * 5000)
JSON_VALUES = (None, True, -1, 0, 1, 2**31 - 1, 2**64, 1e-320, 1e308, "", "../x", [], [[]], {})
HEADER_FRAGMENTS = (*(bytes([byte]) for byte in b"\0\xff()[]{},'\"\n9-OV"), b"", b"9" * 12)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers")


@seeded(150)
@given(
    st.sampled_from(
        [
            (Parser.JSON, '{"latency_ms": 1.5, "steps": {"a": 1.5}}'),
            (Parser.MIGRAPHX, "Rate: 1.5 inferences/sec\nTotal time: 1.5ms"),
            (Parser.TRTEXEC, "[I] GPU Compute Time: min = 1 ms, median = 1.5 ms"),
            (Parser.ORT_PERF_TEST, "Average inference time cost: 1.5 ms"),
            (RegexParser(regex=r"(?P<value>\S*) (?P<unit>\S*)"), "1.5 runs/s"),
        ]
    ),
    st.data(),
)
def test_a_commands_output(sample, data):
    parser, sound = sample
    printed = data.draw(mangled(sound, (*NUMBERS, *'[]{}"\n\r \x1b', "", "s", "/s", "null")))
    with suppress(ValueError):
        reading = parse_output(parser, printed, "", batch=2)
        assert MIN_LATENCY_MS <= reading.latency_ms <= MAX_LATENCY_MS
        assert all(0 <= ms <= MAX_LATENCY_MS for ms in reading.steps.values())


@seeded(100)
@given(spliced("\x1b", "[", "]", "31m", "\x07", "\r", "\n", "error", "\u202e", *NUMBERS))
def test_a_log(log):
    cleaned, cause = clean_log(log), find_cause(log)
    assert printable(cleaned) == cleaned
    assert "\n" not in cause and printable(cause) == cause


@seeded(100)
@given(spliced(*NUMBERS, "/", ":", " "))
def test_a_shard_and_an_input_dim(text):
    with suppress(UsageError):
        shard = parse_shard(text)
        assert 1 <= shard.index <= shard.count
    with suppress(UsageError):
        assert min(parse_input_dim(f"x:{text}")[1], default=0) >= 0


@seeded(50)
@given(st.sampled_from(["20GB", "1.5 MiB"]).flatmap(lambda sound: mangled(sound, NUMBERS)))
def test_a_size(text):
    with suppress(UsageError):
        assert parse_size(text, "--max-size") >= 0


@seeded(100)
@given(
    st.sampled_from(["https://me:secret@host:8443/a/b.git", "git@host:a/b", "ssh://host:22/a/b"]),
    st.data(),
)
def test_a_remotes_address_gives_a_link_without_credentials_or_markup(sound, data):
    remote = data.draw(mangled(sound, ("", "javascript:", "//", *'/\\@:#?%"<>\n é')))
    if address := web_address(remote):
        parts = urlsplit(address)
        assert parts.scheme in ("http", "https") and "@" not in parts.netloc
        assert not set(address) & set('"<>\\\n ')


@seeded(100)
@given(
    st.sampled_from(["hf://owner/name@main/a/b.onnx", "https://example.com/a.onnx"]).flatmap(
        lambda sound: mangled(sound, ("", "..", "/../", "//", "%2F", "%2e%2e", *"/\\@:[]#?%\0 "))
    )
)
def test_a_source(text):
    with suppress(ValueError):
        source = parse_source(text)
        if isinstance(source, HubSource):
            for path in map(PurePosixPath, (source.filename, source.revision)):
                assert ".." not in path.parts and not path.is_absolute()
            assert parse_source(str(source)) == source
        if isinstance(source, UrlSource):
            assert text.strip("\0 ").startswith("https://")


@seeded(50)
@given(st.text(min_size=1))
def test_any_runners_name_stays_inside_the_store_and_is_found_again(runner):
    path = layout.path_of(layout.RUNS, run(runner=runner))
    assert layout.parse_path(path).path == path
    assert len(PurePosixPath(path).parts) == 5 and ".." not in path


def places(value):
    """Every container in a JSON document, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@st.composite
def edited(draw, sound):
    """The JSON document with one value replaced or removed."""
    document = json.loads(sound)
    everywhere = list(places(document))
    container, key = everywhere[draw(st.integers(0, 2**32)) % len(everywhere)]
    container[key] = draw(st.sampled_from(JSON_VALUES))
    if draw(st.integers(0, 5)) == 5:
        del container[key]
    return json.dumps(document).encode()


@seeded(100)
@given(st.sampled_from(["report-v1.json", "report-causes-v1.json"]), st.data())
def test_an_artifact_that_is_read_can_be_judged_and_rendered(name, data):
    sound = (FORMATS / name).read_bytes()
    with suppress(UsageError):
        report = from_json(Report, data.draw(edited(sound)), "report.json")
        judged = judge_runs([*report.earlier_runs, *report.runs])
        assert render_markdown(judged)
        assert from_json(Report, to_json(judged), "again").verdict is judged.verdict


@seeded(100)
@given(
    st.sampled_from(
        [
            actions.pull_request(),
            actions.workflow_run("push", source=actions.FORK, branch="main"),
            actions.workflow_run("merge_group", branch=actions.QUEUE_BRANCH),
            actions.merge_group("a" * 40),
            actions.issue_comment("/perfgate accept 0123abc it is worth it"),
        ]
    ),
    st.data(),
)
def test_a_damaged_event_of_a_change_is_never_trusted(folder, trigger, data):
    sound, path = json.dumps({"repository": actions.HOME} | trigger.payload), folder / "event.json"
    path.write_bytes(data.draw(edited(sound) | mangled(sound.encode())))
    variables = {
        "GITHUB_API_URL": "http://127.0.0.1",
        "GITHUB_SERVER_URL": "http://127.0.0.1",
        "GITHUB_REPOSITORY": "owner/name",
        "GITHUB_EVENT_NAME": trigger.name,
        "GITHUB_EVENT_PATH": str(path),
        "GITHUB_SHA": trigger.sha,
    }
    with suppress(UsageError):
        job = read_job(variables)
        if command := find_command(job.event):
            assert all(word.split() == [word] for word in command.words)
        assert not find_origin(job).trusted


def test_an_outputs_problem_cannot_be_empty():
    with pytest.raises(ValueError, match="problem"):
        OutputError(name="y", problem="")


@seeded(60)
@given(st.data())
def test_a_stored_run_is_read_in_outline_if_it_is_read_whole(data):
    sound = (FORMATS / "run-v1.json").read_bytes()
    content = data.draw(edited(sound) | mangled(sound))
    try:
        whole = from_json(Run, content, "run")
    except UsageError:
        with suppress(UsageError):
            read_outline(content, "run")
    else:
        assert read_outline(content, "run")["id"] == whole.id


@seeded(50)
@given(st.data())
def test_a_comments_hidden_line(data):
    record = run(case(), id="the-same-each-time")
    line, packed = hide(record), zlib.compress(data.draw(edited(to_json(record))))
    forged = line.replace(line.split()[2], base64.b64encode(packed).decode())
    body = data.draw(st.just(forged) | mangled(line, ("", *"A=/ \n")))
    assert isinstance(reveal(Run, body), Run | None)


def tensor_file(suffix):
    if suffix == ".pb":
        return numpy_helper.from_array(ARRAY).SerializeToString()
    array, archive = io.BytesIO(), io.BytesIO()
    np.save(array, ARRAY)
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr(zipfile.ZipInfo("x.npy"), array.getvalue(), zipfile.ZIP_DEFLATED)
    return (array if suffix == ".npy" else archive).getvalue()


@pytest.mark.filterwarnings("ignore")
@seeded(200)
@given(st.sampled_from([".npy", ".npz", ".pb"]), st.data())
def test_an_inputs_file(folder, suffix, data):
    sound, path = tensor_file(suffix), folder / f"input{suffix}"
    path.write_bytes(data.draw(mangled(sound) | mangled(sound, HEADER_FRAGMENTS)))
    with suppress(UsageError):
        assert isinstance(read_tensor(path, "x"), np.ndarray)


@pytest.mark.filterwarnings("ignore")
@seeded(150)
@given(st.data())
def test_a_workers_outputs(folder, data):
    path = folder / "outputs"
    write_arrays(path, {"y": ARRAY})
    path.write_bytes(data.draw(mangled(path.read_bytes(), HEADER_FRAGMENTS)))
    with suppress(ValueError):
        assert all(isinstance(name, str) for name in read_arrays(path))


@seeded(100)
@given(st.data())
def test_a_workers_plan_that_is_read_can_be_recorded(data):
    step = {"kind": "k", "description": "d", "nodes": ["n"], "on_host": True}
    sizes = dict.fromkeys(("arena_bytes", "peak_live_bytes", "weight_bytes"), 8)
    sound = json.dumps({"steps": [step | {"flops": 1, "bytes_moved": 1}], **sizes})
    with suppress(SideError):
        plan = read_plan(json.loads(data.draw(edited(sound))))
        assert plan.summary().steps == len(plan.steps)
