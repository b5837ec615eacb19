"""schemathesis checks the API against its own OpenAPI document. EXAMPLES=500 makes a long run."""

import os
import subprocess
import sys
import threading
from pathlib import Path

from hedgerow_producer.transport.connection import connect
from hedgerow_worker.worker import Worker


def test_schemathesis_finds_nothing(serve, own_real_url, tmp_path):
    api, worker = serve(own_real_url, "secret"), Worker(connect(own_real_url))
    bearer = "Authorization: Bearer secret"
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{api.base_url}/openapi.json",
    ]
    command += ["--checks=all", "--seed=1", "--no-color", f"--header={bearer}"]
    if examples := os.environ.get("EXAMPLES"):
        command += [f"--max-examples={examples}"]
    else:
        command += ["--max-examples=5", "--phases=examples,fuzzing"]
    thread = threading.Thread(target=worker.run)
    thread.start()
    try:
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    finally:
        worker.stop()
        thread.join()
    print(done.stdout)
    assert done.returncode == 0, done.stdout + done.stderr
