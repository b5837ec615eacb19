import os
import socket
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hedgerow.errors import InputError
from hedgerow_producer import archive as archive_module
from hedgerow_producer.archive import (
    ARCHIVE_VARIABLE,
    Archive,
    ArchiveError,
    archive_from_environment,
)
from support.s3 import free_ports, point_aws_at


@pytest.fixture(params=["folder", "s3"])
def archive(request, tmp_path):
    if request.param == "s3":
        return Archive(request.getfixturevalue("s3_location"))
    return Archive(str(tmp_path / "new" / "archive"))


def test_files_are_written_listed_moved_and_deleted(archive):
    assert archive.names() == []
    archive.delete_all()
    task, odd = archive.within("t"), "day=1/é #%20+{~}@.parquet"
    for name in ("t/a.parquet", f"t/{odd}", "t2/a.parquet"):
        archive.write(name, b"old")
        archive.write(name, name.encode())
    assert task.location == f"{archive.location}/t"
    assert task.names() == Archive(task.location + "/").names() == ["a.parquet", odd]
    task.move(odd, "deep/er/b.parquet")
    task.move("a.parquet", "a.parquet")
    assert task.names() == ["a.parquet", "deep/er/b.parquet"]
    assert task.within("deep/er").read("b.parquet") == f"t/{odd}".encode()
    task.delete_all()
    assert archive.names() == ["t2/a.parquet"]
    archive.delete_all()
    assert archive.names() == []


def test_a_missing_file_is_an_error_that_names_the_place(archive):
    with pytest.raises(ArchiveError, match=r"(?i)gone.*(no such file|not found)") as raised:
        archive.read("gone")
    assert archive.location in str(raised.value)
    with pytest.raises(ArchiveError, match="cannot move gone"):
        archive.move("gone", "other")


def test_writers_of_one_name_never_show_a_part_of_it(archive):
    data = bytes(range(256)) * 2048

    def write_and_read(_):
        own = Archive(archive.location)
        own.write("a/b/c.parquet", data)
        return own.read("a/b/c.parquet") == data and own.names() == ["a/b/c.parquet"]

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(write_and_read, range(8)))


def test_a_forked_child_can_use_an_archive_that_its_parent_made(archive):
    program = (
        "import os, sys; from hedgerow_producer.archive import Archive\n"
        "archive = Archive(sys.argv[1]).within('t')\n"
        "assert 'obstore' not in sys.modules\n"
        "os.wait() if os.fork() else archive.write('child', b'1')"
    )
    subprocess.run([sys.executable, "-c", program, archive.location], check=True, timeout=60)
    assert archive.read("t/child") == b"1"


def test_a_child_forked_after_s3_was_used_fails_rather_than_hangs(s3_location):
    program = (
        "import os, signal, sys; from hedgerow_producer.archive import Archive\n"
        "Archive(sys.argv[1]).names()\n"
        "os.wait() if os.fork() else (signal.alarm(30), Archive(sys.argv[1]).names())"
    )
    done = subprocess.run([sys.executable, "-c", program, s3_location], capture_output=True)
    assert b"ArchiveError" in done.stderr
    assert b"was forked" in done.stderr


def test_no_name_leaves_the_location(tmp_path):
    archive = Archive(str(tmp_path / "archive"))
    archive.write("a", b"")
    calls = [archive.within, archive.read, lambda name: archive.write(name, b"")]
    calls += [lambda name: archive.move("a", name), lambda name: archive.move(name, "a")]
    for name in ("", ".", "..", "../x", "a/../../x", f"{tmp_path}/x", "a//b", "a/", "a\0"):
        for call in calls:
            with pytest.raises(InputError, match="cannot name"):
                call(name)
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/kept").touch()
    (tmp_path / "archive/link").symlink_to(tmp_path / "outside")
    for call in (archive.within("link").delete_all, lambda: archive.write("link/x", b"")):
        with pytest.raises(ArchiveError, match="out of it"):
            call()
    archive.delete_all()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["archive", "kept", "outside"]


def test_bad_locations_are_refused_without_repeating_their_keys():
    urls = ["s3://id:hush@b/p", "s3://id:hu/sh@b", "s3://b/p?key=hush", "s3://", "s3:/b", "gs://b"]
    for location in (*urls, "s3://b/../p", "https://id:hush@b", "", __file__):
        with pytest.raises(InputError) as raised:
            Archive(location)
        assert "hush" not in str(raised.value)


def test_the_environment_names_the_archive(monkeypatch, tmp_path):
    assert archive_from_environment() is None
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(ARCHIVE_VARIABLE, "here")
    assert archive_from_environment().location == str(tmp_path / "here")


def test_a_file_is_synced_before_it_has_its_name_and_its_folders_after(tmp_path, monkeypatch):
    path, synced = tmp_path / "new/archive/t/a.parquet", []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, path.exists())))
    Archive(str(tmp_path / "new/archive")).write("t/a.parquet", b"1")
    assert (path.stat().st_ino, False) in synced
    assert (path.parent.stat().st_ino, True) in synced
    assert {folder.stat().st_ino for folder in path.parents[:4]} <= dict(synced).keys()
    modes = [stat.S_IMODE(each.stat().st_mode) for each in (path, *path.parents[:3])]
    assert modes == [0o600, 0o700, 0o700, 0o700]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    archive, seen = Archive(str(tmp_path)), []
    archive.write("a.parquet", b"old")

    def full(_):
        seen.extend([archive.names(), [path.name for path in tmp_path.glob("*.parquet")]])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ArchiveError, match="No space left"):
        archive.write("a.parquet", b"new")
    assert seen == [["a.parquet"]] * 2
    assert list(map(Path.read_bytes, tmp_path.iterdir())) == [b"old"]


def test_a_bucket_that_refuses_says_why(s3_location, monkeypatch):
    with pytest.raises(ArchiveError, match=r"s3://absent.*NoSuchBucket"):
        Archive("s3://absent").names()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hush")
    with pytest.raises(ArchiveError, match="SignatureDoesNotMatch") as raised:
        Archive(s3_location).write("a", b"")
    assert "hush" not in str(raised.value)
    monkeypatch.delenv("AWS_ALLOW_HTTP")
    with pytest.raises(ArchiveError, match="AWS_ALLOW_HTTP"):
        Archive(s3_location).names()


def test_a_server_that_is_down_silent_or_misspelt_is_given_up_on(monkeypatch):
    monkeypatch.setattr(archive_module, "_REQUEST_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        causes = {
            f"http://127.0.0.1:{free_ports(1)[0]}": "ConnectionRefused",
            f"http://127.0.0.1:{silent.getsockname()[1]}": "TimedOut",
            f"127.0.0.1:{silent.getsockname()[1]}": "InvalidUri",
        }
        for endpoint, cause in causes.items():
            point_aws_at(monkeypatch, endpoint)
            with pytest.raises(ArchiveError, match=f"s3://b/p: .*{cause}"):
                Archive("s3://b/p").write("a", b"")
