"""Redis on a small file system that really fills, in a mount namespace of the test's own."""

import shutil
import subprocess
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
import redis

from hedgerow.errors import HedgerowError
from hedgerow_console.local.processes import child
from hedgerow_console.local.redis_server import real_server
from hedgerow_console.local.supervisor import Part
from hedgerow_producer.transport.connection import connect, socket_url
from support.helpers import HEDGEROW, eventually

FULL = r"the disk is full, with [\d.]+ MB free for /"


@contextmanager
def on_small_disk(folder, *command, **options):
    """Runs the command where `folder` has 256 KiB. Yields it, and the way in from outside."""
    mounting = 'mount -t tmpfs -o size=256k tmpfs "$0" && exec "$@"'
    inside = ["unshare", "--map-root-user", "--mount", "sh", "-c", mounting, folder]
    if not shutil.which("unshare") or subprocess.run([*inside, "true"]).returncode:
        pytest.skip("this user cannot mount a file system")
    with child([*inside, *command], **options) as process:
        yield process, Path(f"/proc/{process.pid}/root{folder}")


def fill(path):
    with pytest.raises(OSError, match="No space"):
        path.write_bytes(bytes(2**20))


def test_up_names_a_full_disk(server_program, tmp_path):
    up = [*HEDGEROW, "up", f"--data={tmp_path}", "--port=0", "--metrics-port=0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with on_small_disk(tmp_path, *up, **pipes) as (process, _), process.stderr:
        assert any(b"Hedgerow is up" in line for line in process.stdout)
        with pytest.raises(redis.ConnectionError):
            connect().set("large", bytes(2**20))
        assert process.wait(60) == 1
        told = process.stderr.read().decode()
    assert "hedgerow: Redis stopped: the disk is full" in told


def test_redis_is_started_again_until_there_is_room(server_program, tmp_path, home, caplog):
    holding = ["sh", "-c", "echo mounted; exec sleep 120"]
    with on_small_disk(tmp_path, *holding, stdout=subprocess.PIPE) as (holder, disk):
        holder.stdout.readline()
        start = partial(real_server, server_program, home / "own.sock", disk)
        client = connect(socket_url(home / "own.sock"))

        fill(disk / "other")
        with pytest.raises(HedgerowError, match=f"Redis did not start: {FULL}"), start():
            pass
        (disk / "other").unlink()

        with Part("Redis", start) as part:
            client.set("kept", 1)
            fill(disk / "other")
            with pytest.raises(redis.ConnectionError):
                client.set("refused", bytes(2**14))
            eventually(lambda: not part.keep_running())
            assert "Redis stopped: the disk is full" in caplog.text
            (disk / "other").unlink()
            eventually(part.keep_running)
            assert client.keys() == [b"kept"]
