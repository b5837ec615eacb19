"""The secret that the HTTP API asks for: where it is kept, and where it may be shown."""

import hmac
import ipaddress
import os
import re
import secrets
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import urlencode

from hedgerow.errors import HedgerowError, InputError
from hedgerow_producer.transport.connection import home

TOKEN_VARIABLE = "HEDGEROW_TOKEN"


def server_token(host: str, *, no_token: bool) -> str | None:
    if not no_token:
        return read_token()
    if not is_loopback(host):
        raise InputError(f"--no-token is for loopback only, and other machines could reach {host}")
    return None


def read_token() -> str:
    """The one in the environment, or else the one in the user's file, which is made if need be."""
    source, token = TOKEN_VARIABLE, os.environ.get(TOKEN_VARIABLE, "").strip()
    if not token:
        path = home() / "token"
        if not path.exists():
            _create(path)
        source, token = str(path), _read_private(path).strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise InputError(f"{source} must hold a token in ASCII with no spaces, to fit in a header")
    return token


def metrics_token(token: str) -> str:
    """What Prometheus is given. It opens the workers' metrics, and does not reveal the token."""
    return signature(token, "metrics")


def signature(token: str, text: str) -> str:
    return hmac.new(token.encode(), text.encode(), "sha256").hexdigest()


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def dashboard_notice(address: str, token: str | None, screen: str = "") -> str:
    """What to print. Only a terminal gets the token, since other output may end in a log.

    It goes after the #, which a browser sends to no server or proxy.
    """
    if token and sys.stdout.isatty():
        return f"The dashboard is at {address}#/{screen}?{urlencode({'token': token})}"
    notice = f"The dashboard is at {address}{screen and '#/' + screen}"
    return f"{notice}\nSign in with what `hedgerow token` prints." if token else notice


def _create(path: Path) -> None:
    """The file appears whole, and if two processes make one, both get the first."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=path.parent) as file:  # Only its owner's.
            file.write(f"{secrets.token_hex(24)}\n".encode())
            file.flush()
            os.fsync(file.fileno())
            with suppress(FileExistsError):
                path.hardlink_to(file.name)
    except OSError as error:
        raise HedgerowError(f"cannot keep a token in {path}: {error.strerror}") from None


def _read_private(path: Path) -> str:
    with path.open(errors="replace") as file:
        status = os.fstat(file.fileno())
        if status.st_uid != os.geteuid() or status.st_mode & 0o077:
            raise HedgerowError(f"{path} is open to other users: delete it to get a new token")
        return file.read()
