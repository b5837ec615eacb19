"""Asks a URL for its reply, within limits, and keeps its secrets out of messages."""

import logging
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

import httpx
import msgspec

from hedgerow.errors import HedgerowError, InputError
from hedgerow_producer.feeds.proxies import client_from_environment, proxy_note

AUTHORIZATION_VARIABLE = "HEDGEROW_SOURCE_AUTHORIZATION"
_MOST_BYTES = 64 * 2**20
_QUOTED = 300
_MOST_WAIT_SECONDS = 600
_ATTEMPTS = 3  # At a source that says when to come back.
# Servers refuse a large query with the status of any bad one, so only their words tell.
_OVER_A_LIMIT = re.compile(
    r"too many|too large|more than|exceed\w* (the )?(max|limit)|limit .*(exceeded|violated)", re.I
)
_log = logging.getLogger("hedgerow")


class FetchFailed(HedgerowError):
    """The source gave no usable reply. `permanent` says that asking again is unlikely to help."""

    def __init__(self, message: str, *, permanent: bool = False) -> None:
        super().__init__(message)
        self.permanent = permanent


class TooLarge(FetchFailed):
    """The reply is over our limit, or the request over the server's."""

    def __init__(self, message: str) -> None:
        super().__init__(message, permanent=True)


class TooSlow(FetchFailed):
    """We or the server gave up on a request that had reached it."""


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
        headers = {"Authorization": os.fsencode(secret.strip())} if secret else {}
        self._client = client_from_environment(headers, timeout)
        self._not_before = 0.0  # By the monotonic clock.

    def fetch(self, path: str = "", query: Mapping[str, str] | None = None) -> bytes:
        url = self._url.copy_with(path=self._url.path.rstrip("/") + path) if path else self._url
        for _ in range(_ATTEMPTS):
            if (wait := self._not_before - time.monotonic()) > 0:
                _log.warning("%s asks for a pause; waiting %.0f s", self.name, wait)
                time.sleep(wait)
            reply, body = self._get(url.copy_merge_params(query) if query else url)
            if (pause := _retry_after(reply)) is None:
                break
            self._not_before = time.monotonic() + min(pause, _MOST_WAIT_SECONDS)
        if reply.is_error:
            raise self._failure(reply, _error_text(body) or reply.reason_phrase)
        return body

    def _get(self, url: httpx.URL) -> tuple[httpx.Response, bytes]:
        give_up, body = time.monotonic() + self._timeout, bytearray()
        try:
            with self._client.stream("GET", url) as reply:
                for chunk in reply.iter_bytes():
                    body += chunk
                    if len(body) > _MOST_BYTES:
                        raise TooLarge(f"{self.name}: its reply is over {_MOST_BYTES >> 20} MiB")
                    if time.monotonic() > give_up:
                        raise httpx.ReadTimeout("")
        except httpx.TimeoutException as error:
            kind = TooSlow if isinstance(error, httpx.ReadTimeout) else FetchFailed
            raise kind(f"{self.name}: no reply within {self._timeout:g} s{proxy_note()}") from None
        except httpx.LocalProtocolError:  # Its message would quote the header.
            raise InputError(f"{AUTHORIZATION_VARIABLE} is not a valid header") from None
        except (httpx.HTTPError, UnicodeError) as error:  # The latter is a malformed host name.
            raise FetchFailed(f"{self.name}: {error}{proxy_note()}") from None
        return reply, bytes(body)

    def _failure(self, reply: httpx.Response, detail: str) -> FetchFailed:
        status = reply.status_code
        message = f"{self.name}: HTTP {status} {detail}"
        if status == 413 or (status in (400, 422) and _OVER_A_LIMIT.search(detail)):
            return TooLarge(message)
        if status == 504 or (status == 503 and "timed out" in detail):
            return TooSlow(message)
        permanent = reply.is_client_error and status not in (408, 425, 429)
        return FetchFailed(message, permanent=permanent)

    def close(self) -> None:
        self._client.close()


def one_line(text: str) -> str:
    """The start of a server's words, to quote in a message."""
    return " ".join(text[:_QUOTED].split())


def _retry_after(reply: httpx.Response) -> float | None:
    """The seconds that a busy server asks for, as a number or as a date."""
    if reply.status_code not in (429, 503):
        return None
    text = reply.headers.get("Retry-After", "")
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        return float(text)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(text):
            return mktime_tz(date) - time.time()
    return None


def _error_text(body: bytes) -> str:
    """What an error's body says, on one line. A web page's markup would say nothing."""
    text = body.decode(errors="replace").strip()
    with suppress(ValueError, RecursionError):
        text = msgspec.json.decode(body, type=_ErrorBody).error
    return "" if text.startswith("<") else one_line(text)
