"""Makes an HTTP client, and says which variable is at fault when the environment prevents it."""

import os
from collections.abc import Mapping

import httpx

from hedgerow.errors import InputError

_PROXIES = ("http_proxy", "https_proxy", "all_proxy")
_TLS_FILES = ("ssl_cert_file", "sslkeylogfile")


def client_from_environment(headers: Mapping[str, bytes], timeout: float) -> httpx.Client:
    # No message quotes a value, or httpx's words about one: either may hold a password.
    try:
        encoded = {name.encode(): value for name, value in headers.items()}
        return httpx.Client(headers=encoded, timeout=timeout, follow_redirects=True)
    except OSError as error:
        names = " or ".join(_set(_TLS_FILES)) or "the certificate bundle"
        raise InputError(f"{names} is not a usable file: {error.strerror}") from None
    except (ImportError, ValueError, httpx.InvalidURL):
        raise InputError(_proxy_problem()) from None


def proxy_note() -> str:
    """For the message of a failed connection, which may be a proxy's doing."""
    return f" (with {', '.join(names)} set)" if (names := _set(_PROXIES)) else ""


def _proxy_problem() -> str:
    for name in _set(_PROXIES):
        url = os.environ[name]
        try:
            httpx.HTTPTransport(proxy=url if "://" in url else f"http://{url}").close()
        except ImportError:
            return f"{name} names a SOCKS proxy, which needs `pip install 'httpx[socks]'`"
        except (ValueError, httpx.InvalidURL):
            return (
                f"{name} is not a proxy's URL, such as http://user:password@host:3128 or"
                " socks5://host:1080; percent-encode any punctuation in the password"
            )
    return (
        f"{' or '.join(_set(('no_proxy',)))} cannot be read; list host names and addresses between"
        " commas, with IPv6 addresses as in ::1, with no brackets or prefix length"
    )


def _set(names: tuple[str, ...]) -> list[str]:
    """Those that have a value, as the user spelt them."""
    return sorted(name for name, value in os.environ.items() if value and name.lower() in names)
