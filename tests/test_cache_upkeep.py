"""The cache drops what is dead, and never what is in use."""

import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from lerobot_files import write_v3

import composer
from composer.data.cache import FrameCache
from composer.data.cache_upkeep import KEPT_UNUSED
from composer.envs import recordings
from composer.envs.obstacle.definition import Obstacle
from composer.recipe.data import Data
from composer.training.examples import CachedExamples

HOLDER = """
import sys, pathlib, composer.data.cache_upkeep as upkeep
lease = upkeep.Lease(pathlib.Path(sys.argv[1]))
print(flush=True)
input()
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPOSER_CACHE", str(tmp_path / "cache"))


def cached(root, lengths=None, **settings):
    """The entry's folder, which nothing uses afterwards. With `lengths`, the data is rewritten."""
    if lengths:
        write_v3(root, lengths)
    folder = FrameCache(composer.open_dataset(root), ["top"], Data(**settings)).entries[0].folder
    gc.collect()
    return folder


def test_frames_of_changed_or_deleted_data_are_removed_and_others_kept(tmp_path):
    root = tmp_path / "data"
    large, small = cached(root, [3]), cached(root, largest_side=32)
    deleted, other = cached(tmp_path / "deleted", [3]), cached(tmp_path / "other", [3])
    assert large.exists() and small.exists()
    shutil.rmtree(tmp_path / "deleted")
    (killed := large.with_name(".0123.abc.unfinished")).mkdir()
    new = cached(root, [4])
    assert set(new.parent.glob("[!.]*")) == {new, other}
    assert not deleted.exists() and not killed.exists()


def test_frames_that_have_long_been_unused_are_removed(tmp_path, monkeypatch):
    old = cached(tmp_path / "old", [3])
    for path in old.parent.iterdir():
        os.utime(path, (0, path.stat().st_mtime - KEPT_UNUSED - 1))
    cached(tmp_path / "new", [3])
    assert not old.exists()


def test_labels_that_have_long_been_unused_are_removed(tmp_path):
    examples, made = CachedExamples(None, None, None, False), []

    def use(name):
        examples.cached([name], lambda: made.append(name) or {"owner": torch.zeros(1)})

    def age():
        for path in (tmp_path / "cache/labels").iterdir():
            os.utime(path, (0, path.stat().st_mtime - 0.6 * KEPT_UNUSED))

    for name in ("unused", "used", "used", "used"):
        use(name)
        age()
    assert made == ["unused", "used"]
    assert len(list(tmp_path.glob("cache/labels/[!.]*"))) == 1


def test_frames_that_another_process_uses_stay_until_it_is_killed(tmp_path):
    old = cached(root := tmp_path / "data", [3])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, old], **pipes) as holder:
        holder.stdout.readline()
        cached(root, [4])
        assert (old / "state.bin").exists()
        holder.kill()
    cached(root)
    assert not old.exists()


def test_a_damaged_entry_that_is_in_use_is_built_again_beside_itself(tmp_path):
    data = composer.open_dataset(write_v3(tmp_path / "data", [3]))
    first = FrameCache(data, ["top"])
    (first.entries[0].folder / "camera0.bin").write_bytes(b"")
    second = FrameCache(data, ["top"])
    assert second.entries[0].folder != first.entries[0].folder and second.key == first.key
    assert (first.entries[0].folder / "state.bin").exists()


def test_an_entry_that_windows_will_not_move_stays_whole(tmp_path, monkeypatch):
    old, rename = cached(root := tmp_path / "data", [3]), Path.rename

    def refuse_mapped(path, target):
        if path == old:
            raise PermissionError("The process cannot access the file")
        return rename(path, target)

    files = sorted(old.iterdir())
    monkeypatch.setattr(Path, "rename", refuse_mapped)
    assert cached(root, [4]).exists() and sorted(old.iterdir()) == files


def test_recordings_of_earlier_code_are_removed_unless_in_use(monkeypatch):
    def recording(version, episodes):
        monkeypatch.setattr(recordings, "_code_version", lambda _: version)
        return recordings.cached_recording(Obstacle(), episodes, None)

    monkeypatch.setattr(Obstacle, "record", lambda self, out, *_: out.mkdir())
    monkeypatch.setattr(recordings, "_in_use", {})
    unused, used = recording("0000aaaa", 1), recording("0000aaaa", 2)
    del recordings._in_use[unused]
    gc.collect()
    assert recording("0000aaaa", 3).exists() and unused.exists()
    assert recording("1111bbbb", 1).exists() and used.exists() and not unused.exists()


def test_a_recordings_key_follows_the_camera_code(monkeypatch):
    before, read = recordings._code_version(Obstacle()), Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda p: read(p) + b"#" * (p.name == "cameras.py"))
    assert recordings._code_version(Obstacle()) != before
