"""The cache: keyed by content, checked when used, whole or absent."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tokenkiln.store import workspace as workspaces
from tokenkiln.store.stages import stage
from tokenkiln.store.workspace import RECORD

calls = []


@stage("shout", version=1)
def shout(out, file, times=1):
    calls.append(file.digest)
    time.sleep(0.01)
    (out / "loud.txt").write_text(file.path.read_text().upper() * times)
    if times < 0:
        raise OSError(28, "No space left on device")
    return {"times": times}


@pytest.fixture
def source(tmp_path):
    calls.clear()
    (tmp_path / "a.txt").write_text("cat")
    return tmp_path / "a.txt"


def test_a_moved_file_rebuilds_nothing_and_a_changed_option_does(workspace, source):
    first = workspace.build(shout(workspace.file(source)))
    moved = workspace.file(source.rename(source.with_name("b.txt")))
    assert workspace.build(shout(moved)) == first
    assert len(calls) == 1
    assert workspace.build(shout(moved, times=2)).file("loud.txt").path.read_text() == "CATCAT"


def test_an_edit_that_keeps_size_and_modification_time_is_noticed(workspace, source, monkeypatch):
    monkeypatch.setattr(workspaces, "_CLOCK_TICK_SECONDS", 0.02)
    time.sleep(0.05)
    before, status = workspace.file(source), source.stat()
    assert list((workspace.root / "digests").iterdir())
    source.write_text("dog")
    os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert workspace.file(source).digest != before.digest


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: (path / "loud.txt").unlink(),
        lambda path: (path / "loud.txt").write_text("COT"),
        lambda path: (path / RECORD).write_text('{"facts": '),
        lambda path: (path / RECORD).write_text(
            (path / RECORD).read_text().replace('s": 1', 's": 2')
        ),
    ],
)
def test_a_damaged_entry_is_rebuilt(workspace, source, damage):
    job = shout(workspace.file(source))
    entry = workspace.build(job)
    damage(entry.path)
    assert workspace.lookup(job) is None
    assert workspace.build(job) == entry
    assert entry.file("loud.txt").path.read_text() == "CAT"


def test_a_failed_build_leaves_nothing(workspace, source):
    with pytest.raises(OSError, match="No space"):
        workspace.build(shout(workspace.file(source), times=-1))
    assert not list(workspace.root.rglob("loud.txt"))


def test_rivals_build_an_entry_once(workspace, source):
    with ThreadPoolExecutor(8) as threads:
        entries = list(threads.map(workspace.build, [shout(workspace.file(source))] * 8))
    assert len(calls) == 1 and all(entry == entries[0] for entry in entries)


def test_a_bare_path_can_not_enter_a_key():
    with pytest.raises(TypeError, match="cache key"):
        _ = shout(Path("a.txt")).key
