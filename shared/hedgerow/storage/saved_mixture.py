"""A ledger's stored parts as one document, and that document as a file."""

import os
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import msgspec

from hedgerow.errors import StateError
from hedgerow.schema.settings import Settings, make_settings
from hedgerow.storage.envelope import seal, unseal


class _Saved(msgspec.Struct):
    settings: dict[str, Any]
    parts: dict[str, bytes]


def encode(settings: Settings, parts: dict[str, bytes]) -> bytes:
    return seal(msgspec.msgpack.encode(_Saved(msgspec.structs.asdict(settings), parts)))


def decode(document: bytes) -> tuple[Settings, dict[str, bytes]]:
    try:
        saved = msgspec.msgpack.decode(unseal(document), type=_Saved)
        return make_settings(**saved.settings), saved.parts
    except ValueError as error:
        raise StateError(f"damaged, or not a saved Mixture: {error}") from None


def write(target: Path, document: bytes) -> None:
    """The file is replaced whole or not at all."""
    with NamedTemporaryFile(dir=target.parent, prefix=target.name, delete=False) as file:
        try:
            file.write(document)
            file.flush()
            os.fsync(file.fileno())
            Path(file.name).replace(target)
        finally:
            Path(file.name).unlink(missing_ok=True)
