"""Where archived files are kept: a folder, or a prefix in an S3 bucket."""

import copy
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

from hedgerow.errors import HedgerowError, InputError

if TYPE_CHECKING:
    from obstore.store import S3Store

ARCHIVE_VARIABLE = "HEDGEROW_ARCHIVE"
_PARTIAL = ".partial"
_REQUEST_SECONDS = 20


class ArchiveError(HedgerowError):
    """The archive could not be read or changed."""


class Archive:
    """Files by name. A name is a relative path, with slashes. Making one writes nothing."""

    def __init__(self, location: str) -> None:
        self._store: _Bucket | _Folder
        self._prefix = ""  # Empty, or ending in a slash.
        # No message repeats a URL, which may hold keys.
        if url := re.fullmatch(r"s3://([\w.-]+)(?:/([^?#@]*))?", location):
            self._store = _Bucket(url[1])
            if prefix := (url[2] or "").rstrip("/"):
                self._prefix = self._key(prefix) + "/"
        elif not location or re.match(r"\s*[\w+.-]+:/|.*\0", location):
            raise InputError(
                "an archive is a folder or s3://BUCKET/PREFIX; keys and the endpoint go in"
                " AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL, not in the URL"
            )
        else:
            self._store = _Folder(location)

    @property
    def location(self) -> str:
        """Absolute, and with no secret in it."""
        return f"{self._store.location}/{self._prefix}".removesuffix("/")

    def within(self, folder: str) -> Self:
        inner = copy.copy(self)
        inner._prefix = self._key(folder) + "/"
        return inner

    def write(self, name: str, data: bytes) -> None:
        """Readers see the whole file or none of it. It is durable once this returns."""
        key = self._key(name)
        with self._explaining(f"write {name} to"):
            self._store.write(key, data)

    def read(self, name: str) -> bytes:
        key = self._key(name)
        with self._explaining(f"read {name} from"):
            return self._store.read(key)

    def names(self) -> list[str]:
        """Every file at any depth, sorted."""
        with self._explaining("list"):
            return sorted(key.removeprefix(self._prefix) for key in self._store.keys(self._prefix))

    def move(self, name: str, new_name: str) -> None:
        """Replaces any file of the new name. In a bucket, a crash may leave both names."""
        key, new_key = self._key(name), self._key(new_name)
        if key != new_key:  # A bucket would delete its only copy.
            with self._explaining(f"move {name} in"):
                self._store.move(key, new_key)

    def delete_all(self) -> None:
        with self._explaining("delete"):
            self._store.delete_all(self._prefix)

    def _key(self, name: str) -> str:
        for part in name.split("/"):
            if part in ("", ".", "..") or part.endswith(_PARTIAL) or not part.isprintable():
                raise InputError(f"{name!r} cannot name a file or folder in an archive")
        return self._prefix + name

    @contextmanager
    def _explaining(self, action: str) -> Iterator[None]:
        try:
            yield
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # At a malformed endpoint obstore panics: no Exception.
            cause = _cause(error)
            raise ArchiveError(f"cannot {action} the archive at {self.location}: {cause}") from None


def archive_from_environment() -> Archive | None:
    location = os.environ.get(ARCHIVE_VARIABLE)
    return Archive(location) if location else None


def _cause(error: BaseException) -> str:
    """One line. obstore names a network's fault only at the end of a long dump."""
    message, _, dump = str(error).partition("Debug source:")
    # What follows S3's own message can repeat the signed request, with its session token.
    words = message.partition("</Message>")[0].split()
    words += [f"({kind})" for kind in re.findall(r"(?:kind|source): (\w+),", dump)[-1:]]
    return " ".join(words).replace("(BadScheme)", "(plain http needs AWS_ALLOW_HTTP=true)")


class _Folder:
    def __init__(self, location: str) -> None:
        self._root = Path(os.path.realpath(os.path.expanduser(location)))  # noqa: PTH111
        self.location = str(self._root)
        with suppress(OSError):  # Using it will say why it cannot be reached.
            if self._root.exists() and not self._root.is_dir():
                raise InputError(f"{self._root} cannot be an archive: it is not a folder")

    def write(self, key: str, data: bytes) -> None:
        path = self._path(key)
        _make_folder(path.parent)
        descriptor, partial = tempfile.mkstemp(_PARTIAL, ".", path.parent)  # Only its owner's.
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            Path(partial).replace(path)
        except BaseException:
            Path(partial).unlink(missing_ok=True)
            raise
        self._sync_folders_of(path)

    def read(self, key: str) -> bytes:
        return self._path(key).read_bytes()

    def keys(self, prefix: str) -> Iterator[str]:
        for entry in _entries(self._path(prefix)):
            if entry.is_dir(follow_symlinks=False):
                yield from self.keys(f"{prefix}{entry.name}/")
            elif not entry.name.endswith(_PARTIAL):
                yield prefix + entry.name

    def move(self, key: str, new_key: str) -> None:
        path, new_path = self._path(key), self._path(new_key)
        _make_folder(new_path.parent)
        path.replace(new_path)
        self._sync_folders_of(new_path)
        _sync(path.parent)

    def delete_all(self, prefix: str) -> None:
        folder = self._path(prefix)
        # The root stays, since it may be a mount point.
        doomed = [folder] if prefix else [Path(entry) for entry in _entries(folder)]
        for path in doomed:
            while path.is_dir() and not path.is_symlink():
                with suppress(FileNotFoundError):  # Another process is deleting it too.
                    shutil.rmtree(path)
            path.unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                _sync(path.parent)
        if prefix and folder.parent != self._root:
            with suppress(OSError):  # It has other folders.
                folder.parent.rmdir()

    def _path(self, key: str) -> Path:
        path = self._root / key
        if not path.resolve().is_relative_to(self._root):
            raise OSError(f"a link leads {key} out of it")
        return path

    def _sync_folders_of(self, path: Path) -> None:
        """All of them, since another process may have made one and not yet synced it."""
        for folder in path.relative_to(self._root).parents:
            _sync(self._root / folder)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    """Unlike a glob, this does not take a folder that cannot be read for an empty one."""
    try:
        return list(os.scandir(folder))
    except FileNotFoundError:
        return []


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(0o700, exist_ok=True)
        _sync(folder.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class _Bucket:
    """obstore reads the AWS_* variables. Given no keys, it asks for those of the machine's role."""

    _first_user: ClassVar[int | None] = None  # The process that has obstore's threads.

    def __init__(self, bucket: str) -> None:
        self._bucket, self.location = bucket, f"s3://{bucket}"
        self._opened: S3Store | None = None

    @property
    def _s3(self) -> "S3Store":
        """Opened late, because obstore's threads do not survive a fork."""
        from obstore.store import S3Store

        _Bucket._first_user = _Bucket._first_user or os.getpid()
        if _Bucket._first_user != os.getpid():  # obstore would wait for ever.
            raise OSError("this process was forked from one that had already used S3")
        self._opened = self._opened or S3Store(
            self._bucket,
            client_options={
                "timeout": timedelta(seconds=_REQUEST_SECONDS),
                # Given any of these options, obstore ignores this variable.
                "allow_http": os.environ.get("AWS_ALLOW_HTTP", "").lower() == "true",
            },
            retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=3)},
        )
        return self._opened

    def write(self, key: str, data: bytes) -> None:
        self._s3.put(key, data, use_multipart=False)  # A crash would leave hidden parts.

    def read(self, key: str) -> bytes:
        return bytes(self._s3.get(key).bytes())

    def keys(self, prefix: str) -> list[str]:
        return [found["path"] for found in self._s3.list(prefix or None).collect()]

    def move(self, key: str, new_key: str) -> None:
        self._s3.rename(key, new_key)

    def delete_all(self, prefix: str) -> None:
        self._s3.delete(self.keys(prefix))
