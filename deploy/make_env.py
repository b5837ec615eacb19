"""Writes the random passwords that docker-compose.yml asks for to .env, for its owner alone.

It only adds those that are missing, so the file may set other things too.
"""

import re
import secrets
from pathlib import Path

import bcrypt

NAMES = (
    "HEDGEROW_TOKEN",
    "HEDGEROW_METRICS_TOKEN",
    "REDIS_PASSWORD",
    "PROMETHEUS_PASSWORD",
    "GRAFANA_PASSWORD",
)


def complete(path: Path) -> None:
    path.touch(0o600)
    path.chmod(0o600)
    present = re.findall(r"^(?:export )?(\w+)=\S", path.read_text(), re.MULTILINE)
    new = {name: secrets.token_hex(24) for name in NAMES if name not in present}
    if password := new.get("PROMETHEUS_PASSWORD"):  # Prometheus takes only a hash.
        hashed = bcrypt.hashpw(password.encode(), bcrypt.gensalt())
        new["PROMETHEUS_PASSWORD_HASH"] = hashed.decode()
    with path.open("a") as file:
        # Each starts a line, in case the file's last has no end. Quotes keep the hash's $ as text.
        file.writelines(f"\n{name}='{value}'" for name, value in new.items())
        file.write("\n" if new else "")
    print(f"The passwords are in {path}.")


if __name__ == "__main__":
    complete(Path(".env"))
