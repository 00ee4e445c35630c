"""Files that outlast a power cut, on file systems that differ."""

import errno
import os
import stat
from pathlib import Path

import pytest

from commzoo import storage


def test_a_file_is_synced_before_it_has_its_name_and_every_new_name_after(tmp_path, monkeypatch):
    path, synced = tmp_path / "a" / "b" / "file", []
    monkeypatch.setattr(os, "fsync", lambda each: synced.append((os.fstat(each).st_ino, path.exists())))
    storage.make_folder(path.parent)
    storage.write_whole(path, b"new")
    expected = [(tmp_path / "a", False), (tmp_path, False), (path, False), (path.parent, True)]
    assert synced == [(each.stat().st_ino, named) for each, named in expected]


def test_a_folder_that_cannot_be_synced_is_no_error_but_a_failing_disk_is(tmp_path, monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(cause, os.strerror(cause))

    monkeypatch.setattr(os, "fsync", fsync)
    cause = errno.EINVAL
    storage.write_whole(tmp_path / "file", b"new")
    assert (tmp_path / "file").read_bytes() == b"new"
    cause = errno.EIO
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        storage.write_whole(tmp_path / "file", b"newer")


def test_on_windows_a_file_is_replaced_once_its_reader_has_closed_it(tmp_path, monkeypatch):
    path, replace, readers = tmp_path / "file", Path.replace, ["the uploader", "a report"]

    def as_on_windows(source, target):
        if readers:
            error = PermissionError(errno.EACCES, "Access is denied")
            error.winerror = 5
            raise error
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    monkeypatch.setattr(storage.time, "sleep", lambda seconds: readers.pop())
    storage.write_whole(path, b"first")
    readers += ["one that stays"] * 100
    with pytest.raises(PermissionError):
        storage.write_whole(path, b"second")
    assert path.read_bytes() == b"first" and [*tmp_path.iterdir()] == [path]
