"""Asks a URL for its reply, within limits, and keeps its secrets out of messages."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress

import httpx
import msgspec

from hedgerow.errors import HedgerowError, InputError

AUTHORIZATION_VARIABLE = "HEDGEROW_SOURCE_AUTHORIZATION"
_MOST_BYTES = 64 * 2**20
_QUOTED = 300


class FetchFailed(HedgerowError):
    """The source gave no usable reply. `permanent` says that asking again is unlikely to help."""

    def __init__(self, message: str, *, permanent: bool = False) -> None:
        super().__init__(message)
        self.permanent = permanent


class _ErrorBody(msgspec.Struct):
    error: str


class Source:
    def __init__(self, url: str, timeout: float) -> None:
        try:
            self._url = httpx.URL(url)
        except httpx.InvalidURL:
            raise InputError("the source is not a valid URL") from None
        self.name = str(self._url.copy_with(userinfo=b"", query=None, fragment=None))
        self.address = str(self._url.copy_with(userinfo=b""))  # Its query may hold a key.
        self._timeout = timeout
        secret = os.environ.get(AUTHORIZATION_VARIABLE)
        # httpx drops this header when a redirect leaves the host.
        headers = {"Authorization": secret.strip()} if secret else {}
        self._client = httpx.Client(headers=headers, timeout=timeout, follow_redirects=True)

    def fetch(self, path: str = "", query: Mapping[str, str] | None = None) -> bytes:
        url = self._url.copy_with(path=self._url.path.rstrip("/") + path) if path else self._url
        give_up, body = time.monotonic() + self._timeout, bytearray()
        try:
            with self._client.stream(
                "GET", url.copy_merge_params(query) if query else url
            ) as reply:
                for chunk in reply.iter_bytes():
                    body += chunk
                    if len(body) > _MOST_BYTES:
                        problem = f"its reply is over {_MOST_BYTES // 2**20} MiB"
                        raise FetchFailed(f"{self.name}: {problem}", permanent=True)
                    if time.monotonic() > give_up:
                        raise httpx.ReadTimeout("")
        except httpx.TimeoutException:
            raise FetchFailed(f"{self.name}: no reply within {self._timeout:g} s") from None
        except httpx.LocalProtocolError:  # Its message would quote the header.
            raise InputError(f"{AUTHORIZATION_VARIABLE} is not a valid header") from None
        except httpx.HTTPError as error:
            raise FetchFailed(f"{self.name}: {error}") from None
        if reply.is_error:
            status, detail = reply.status_code, _error_text(bytes(body)) or reply.reason_phrase
            permanent = reply.is_client_error and status not in (408, 425, 429)
            raise FetchFailed(f"{self.name}: HTTP {status} {detail}", permanent=permanent)
        return bytes(body)

    def close(self) -> None:
        self._client.close()


def _error_text(body: bytes) -> str:
    """What an error's body says, on one line. A web page's markup would say nothing."""
    text = body.decode(errors="replace").strip()
    with suppress(ValueError, RecursionError):
        text = msgspec.json.decode(body, type=_ErrorBody).error
    return "" if text.startswith("<") else " ".join(text[:_QUOTED].split())
