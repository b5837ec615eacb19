"""Keeps compiled kernels on disk, and says when one has to be compiled.

numba notices edits to a kernel's own file only, and runs whatever it finds in its cache. So each
kernel's files are named after all the source that kernels can reach, and have a checksum beside.
"""

import logging
import pickle
import sys
import zlib
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba

_log = logging.getLogger("hedgerow")
_LONGEST_WAIT_SECONDS = 120  # For another process that is compiling the same kernel.
_OUT_OF_REACH = ("tables", "views", "mixture")  # No kernel is there, or reads anything there.


def compile_cached(compile: Callable[..., Any], function: Any, signature: Any) -> Any:
    """`compile(function, signature, cache=...)`, from the cache if that is whole and up to date."""
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    variant = compile.__module__, numba.__version__, sys.version, signature, pickle.dumps(captured)
    kernel, folder = _name(function), _folder(function)
    if folder is None:
        _say_once("compiling kernels; set NUMBA_CACHE_DIR to a writable folder to keep them")
        return compile(function, signature, cache=False)
    current = f"{kernel}-{_source_digest()}"
    prefix = f"{current}-{zlib.crc32(str(variant).encode()):08x}"
    function = _renamed(function, prefix.partition(".")[2])
    checksum_file = folder / f"{prefix}.crc"

    def is_whole() -> bool:
        return _read(checksum_file) == _checksum(folder.glob(f"{prefix}-*.nb[ci]"))

    if is_whole():
        return compile(function, signature, cache=True)
    _say_once("compiling kernels; this happens once after installing")
    from filelock import FileLock  # Slow to import.

    with ExitStack() as held:
        with suppress(OSError):  # Without the lock, the work may only be done twice.
            held.enter_context(FileLock(folder / f"{prefix}.lock", _LONGEST_WAIT_SECONDS))
        if is_whole():
            return compile(function, signature, cache=True)
        for file in folder.glob(f"{kernel}-*"):
            is_own = file.name.startswith(prefix) and file.suffix != ".lock"
            if is_own or not file.name.startswith(current):
                file.unlink(missing_ok=True)  # It is damaged, or from other source.
        compiled = compile(function, signature, cache=True)
        with suppress(OSError):  # A full disk only costs another compilation.
            checksum_file.write_bytes(_checksum(folder.glob(f"{prefix}-*.nb[ci]")))
    return compiled


def awaits_compiling(function: Any) -> bool:
    """Whether the cache could hold this kernel, and does not."""
    folder = _folder(function)
    return bool(folder and not any(folder.glob(f"{_name(function)}-{_source_digest()}-*.crc")))


def _name(function: Any) -> str:
    return f"{Path(function.__code__.co_filename).stem}.{function.__name__.strip('<>')}"


def _folder(function: Any) -> Path | None:
    try:
        return Path(numba.njit(cache=True)(function).stats.cache_path)
    except RuntimeError:  # Neither the install nor the user's cache folder can be written.
        return None


@cache
def _source_digest() -> str:
    package = Path(__file__).parents[1]
    files = package.rglob("*.py")
    reached = (file for file in files if file.relative_to(package).parts[0] not in _OUT_OF_REACH)
    return _checksum(reached).decode()


def _checksum(files: Iterable[Path]) -> bytes:
    return b"%08x" % zlib.crc32(b"".join(map(_read, sorted(files))))


def _read(file: Path) -> bytes:
    """Empty if it is missing: another process may be replacing it."""
    try:
        return file.read_bytes()
    except OSError:
        return b""


def _renamed(function: FunctionType, name: str) -> FunctionType:
    """numba names a function's cache files after its module and its qualified name."""
    copy = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    copy.__qualname__ = name
    return copy


@cache
def _say_once(message: str) -> None:
    _log.warning(message)
