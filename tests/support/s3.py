"""A real S3 server on loopback: SeaweedFS."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest

from hedgerow_console.local.processes import check_running, child
from support.helpers import eventually

KEYS = {"AWS_ACCESS_KEY_ID": "dummy-id", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}
_BUCKET = "archive"


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def point_aws_at(monkeypatch, endpoint):
    """With keys set, obstore looks for no others."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {**KEYS, "AWS_ENDPOINT_URL": endpoint, "AWS_ALLOW_HTTP": "true"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture(scope="session")
def s3_endpoint():
    program = shutil.which("weed") or pytest.skip("SeaweedFS's weed is not on PATH")
    parts = ("master", "volume", "filer", "s3")
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    with tempfile.TemporaryDirectory() as folder, (Path(folder) / "log").open("wb") as log:
        options = ports | {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": folder,
            "master.telemetry": "false",
            "master.peers": "none",  # No election to wait for.
            "master.volumeSizeLimitMB": 64,
            "volume.minFreeSpace": 0,
            "filer.localSocket": f"{folder}/filer.sock",
            "s3.localSocket": f"{folder}/s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [program, "server", "-s3", *(f"-{n}={value}" for n, value in options.items())]
        # It makes only its first volume at once, and any others 10 s after it starts.
        env = KEYS | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        with (
            child(command, cwd=folder, env=env, stdout=log, stderr=subprocess.STDOUT) as server,
            httpx.Client(trust_env=False, verify=False, timeout=30) as http,
        ):
            endpoint = f"http://127.0.0.1:{ports['s3.port']}"

            def has_bucket():
                check_running("weed", server)
                with suppress(httpx.TransportError):
                    http.get(f"{endpoint}/status")
                    # To the filer, a bucket is a folder.
                    bucket = f"http://127.0.0.1:{ports['filer.port']}/buckets/{_BUCKET}/"
                    return http.post(bucket).is_success

            try:
                eventually(has_bucket)
                yield endpoint
            finally:
                server.kill()  # It takes many seconds to stop by itself.
                for part in parts:  # No option moves these.
                    left = f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock"
                    Path(left).unlink(missing_ok=True)


@pytest.fixture
def s3_location(s3_endpoint, monkeypatch):
    """An empty prefix on the session's server, with the AWS_* variables set for this test."""
    point_aws_at(monkeypatch, s3_endpoint)
    return f"s3://{_BUCKET}/{uuid.uuid4().hex}"
