"""`perfgate cache`."""

import os
import shlex
import time

import pytest

from perfgate.cache import cache_dir
from perfgate.upkeep.caches import Cache
from perfgate.upkeep.lock import cache_in_use
from perfgate.zoo.model_cache import cached_model
from perfgate_engine.tuning.cache import Cache as EngineCache
from tests.e2e.project import prints, scripted, shell, wait_until


def plant(name, *, days=0, size=1000):
    path = Cache(name.partition("/")[0]).folder / name.partition("/")[2]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(size))
    os.utime(path, (time.time() - days * 24 * 3600,) * 2)
    return path


def remaining(*paths):
    return [path for path in paths if path.exists()]


def test_show_finds_what_the_zoo_and_the_engine_keep(folder):
    cached_model("net-1.5", ["key"], "model.onnx", lambda path: path.write_bytes(bytes(3 * 2**20)))
    EngineCache(None, "kernels").settle("source", bytes(2**20))
    EngineCache(None, "tuning").settle("problem", b"winner")

    lines = folder.perfgate("cache", "show").stdout.splitlines()

    rows = {name: cells[:2] for name, *cells in map(str.split, lines)}
    assert rows["models"] == ["1", "3.146"]
    assert (rows["kernels"], rows["tuning"]) == (["1", "1.049"], ["1", "38"])
    assert rows["total"] == ["3", "4.194"]


def test_trim_removes_what_is_long_unused_or_unfinished(folder):
    old = [plant(name, days=31) for name in ("models/a/model.onnx", "models/a.lock", "tuning/b")]
    unfinished = plant("models/c.xyz.partial/entry/model.onnx")
    recent = [plant("references/d", days=29), plant("references/d.sha256", days=31)]
    read_today = plant("kernels/e", days=90)
    os.utime(read_today, (time.time(), read_today.stat().st_mtime))

    assert folder.perfgate("cache", "trim").stdout.startswith("Removed 3 of 5 entries")

    assert remaining(*old, unfinished, *recent, read_today) == [*recent, read_today]


@pytest.mark.parametrize(("size", "kept"), [("2kB", 2), ("1.9 KB", 1), ("2.95KiB", 3), ("0", 0)])
def test_a_size_limit_takes_the_least_recently_used_of_the_named_caches(folder, size, kept):
    files = [plant("tuning/b", days=1), plant("models/c/m", days=2), plant("models/a/m", days=3)]
    unnamed = plant("kernels/d", days=99)

    folder.perfgate("cache", "trim", "models", "tuning", "--max-size", size)

    assert remaining(*files, unnamed) == [*files[:kept], unnamed]


@pytest.mark.parametrize("size", ["20", "-1GB", "much", "1,500GB"])
def test_an_unclear_size_removes_nothing(folder, size):
    file = plant("tuning/a", days=99)

    outcome = folder.perfgate("cache", "trim", f"--max-size={size}")

    assert (outcome.code, file.exists()) == (2, True)
    assert f"cannot use --max-size {size}; " in outcome.stderr


@pytest.mark.parametrize("entry", [scripted("a", 1), shell("broken", "exit 1")])
def test_a_command_trims_the_caches_past_their_size_once_it_is_alone(folder, monkeypatch, entry):
    monkeypatch.setenv("PERFGATE_CACHE_SIZE", "25MB")
    files = [plant(f"models/{days}/m", days=days, size=10**7) for days in (1, 2, 90)]
    folder.zoo(entry)
    with cache_in_use():
        code = folder.check().code
    assert remaining(*files) == files

    checked = folder.check()

    assert (checked.code, remaining(*files)) == (code, files[:2])
    assert "to keep the caches within 25MB" in checked.stderr


def test_a_command_never_trims_what_it_has_just_used(folder, monkeypatch):
    monkeypatch.setenv("PERFGATE_CACHE_SIZE", "0")
    used, unused = plant("models/a/m", days=9), plant("models/b/m", days=1)
    folder.zoo(shell("a", f"touch {shlex.quote(str(used))}; {prints(1)}"))
    folder.check()
    assert remaining(used, unused) == [used]


def test_an_unclear_limit_is_refused_before_the_work(folder, monkeypatch):
    monkeypatch.setenv("PERFGATE_CACHE_SIZE", "20")
    outcome = folder.perfgate("check", "--target", "cpu")
    assert (outcome.code, "PERFGATE_CACHE_SIZE 20" in outcome.stderr) == (2, True)


def test_trim_follows_no_link_and_gets_past_protected_folders(folder):
    own = folder.write("data/own.txt", "mine")
    built = plant("checkouts/project/head1/modules/file")
    for link in (built.with_name("link"), cache_dir("models") / "link"):
        link.symlink_to(own.parent)
    built.parent.chmod(0o500)

    assert folder.perfgate("cache", "trim", "--unused-days", "0").code == 0

    assert [path.name for path in cache_dir("checkouts").iterdir()] == [".gitignore"]
    assert own.read_text() == "mine"


def test_trim_waits_for_a_running_check(folder, tmp_path):
    started, resume = tmp_path / "started", tmp_path / "resume"
    file = plant("models/a/model.onnx")
    start, go_on, needed = (shlex.quote(str(path)) for path in (started, resume, file))
    script = f"touch {start}; until test -e {go_on}; do sleep 0.05; done; test -e {needed}"
    folder.zoo(shell("waits", f"{script} && {prints(1)}", timeout=60))

    with folder.spawn("check", "--target", "cpu") as check:
        wait_until(started.exists)
        with folder.spawn("cache", "trim", "--max-size", "0") as trim:
            notice = trim.stderr.readline()
            resume.touch()
            check.communicate()
            trim.communicate()

    assert notice.startswith("Waiting for other perfgate commands")
    assert (check.returncode, trim.returncode, file.exists()) == (0, 0, False)
