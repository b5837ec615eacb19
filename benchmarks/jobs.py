"""Times each job, and export and import, on a task with a long history.

    python benchmarks/jobs.py [ROUNDS] [COMMAND...]

Meanwhile a producer asks for one forecast after another; the longest wait is the pause.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import HEDGEROW, fresh_redis, make_data, ready_worker
from hedgerow.schema.settings import make_settings
from hedgerow_console.local.processes import child
from hedgerow_producer import Producer

COMMANDS = {
    "rebuild": "task rebuild t",
    "rule": "task rebuild t --rule mlpol",
    "loss": "task rebuild t --loss absolute",
    "report": "task report t report.html",
    "export": "task export t t.hedgerow",
    "import": "task import t.hedgerow --name copy",
    "csv": "task export t t.csv",
    "parquet": "task export t t.parquet",
    "compare": "compare --task t",
}


def timed(command, producer, names, folder):
    """Seconds, and the longest wait for a forecast meanwhile."""
    start, longest = time.perf_counter(), 0.0
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            asked = time.perf_counter()
            producer.predictions(round := f"at {asked}", dict.fromkeys(names, 0.0))
            producer.forecast(round, timeout=60)
            longest = max(longest, time.perf_counter() - asked)
            producer.outcome(round, 0.5)
            time.sleep(0.01)
    if process.returncode:
        raise SystemExit("the command failed")
    return time.perf_counter() - start, longest


def main(rounds="1000000", *chosen):
    names, predictions, outcomes = make_data(int(rounds), 10)
    with (
        fresh_redis(durable=True) as url,
        ready_worker(url, "t", make_settings()),
        child([*HEDGEROW, "jobs", "--redis", url], stderr=subprocess.DEVNULL),
        Producer("t", url) as producer,
        tempfile.TemporaryDirectory() as folder,
    ):
        producer.send_block(list(map(str, range(len(outcomes)))), names, predictions, outcomes)
        producer.predictions("last", dict.fromkeys(names, 0.0))
        producer.forecast("last", timeout=600)
        for name in chosen or COMMANDS:
            command = [*HEDGEROW, "--redis", url, *COMMANDS[name].split()]
            seconds, longest = timed(command, producer, names, folder)
            print(f"{COMMANDS[name]:<38}{seconds:6.1f} s   longest wait {1000 * longest:5.0f} ms")
        for path in Path(folder).iterdir():
            print(f"{path.name:<38}{path.stat().st_size / 1e6:6.0f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
