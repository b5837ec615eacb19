"""Cuts an entry into a piece for each partition that it concerns."""

import json
from collections import defaultdict
from typing import Any

import msgspec

from hedgerow.errors import InputError
from hedgerow.schema.events import check_size, key_text, parse_leniently
from hedgerow.schema.partitions import partition_of, split_block


class _Address(msgspec.Struct, gc=False):
    type: Any = None
    series: Any = None


_decode_addresses = msgspec.json.Decoder(list[_Address]).decode
_decode_texts = msgspec.json.Decoder(list[msgspec.Raw]).decode


def split_entry(field: str, payload: bytes, partitions: int) -> dict[int, bytes]:
    """The same entry always gives the same pieces, so a resend is recognised in each partition.

    What cannot be read goes whole to partition 0, whose worker rejects it with the reason.
    """
    try:
        if partitions > 1 and field == "json":
            return _split_events(payload, partitions) or {0: payload}
        if partitions > 1 and field == "block":
            from hedgerow.schema.blocks import pack, unpack  # Loads numpy.

            pieces = split_block(unpack(payload), partitions)
            return {n: pack(one) if len(pieces) > 1 else payload for n, one in pieces.items()}
    except (InputError, RecursionError):
        pass
    return {0: payload}


def _split_events(payload: bytes, partitions: int) -> dict[int, bytes]:
    pieces = defaultdict(list)
    for address, text in zip(*_addressed(payload), strict=True):
        home = partition_of(key_text(address.series), partitions)
        for number in range(partitions) if address.type == "tick" else (home,):
            pieces[number].append(text)
    return {number: b"[%b]" % b",".join(pieces[number]) for number in sorted(pieces)}


def _addressed(payload: bytes) -> tuple[list[_Address], list[Any]]:
    check_size(payload)
    try:
        return _decode_addresses(payload), _decode_texts(payload)
    except ValueError:  # A single event, a NaN, or an item that is no event.
        parsed = parse_leniently(payload)
    items = parsed if isinstance(parsed, list) else [parsed]
    objects = (item if isinstance(item, dict) else {} for item in items)
    return (
        [_Address(item.get("type"), item.get("series")) for item in objects],
        [json.dumps(item, separators=(",", ":")).encode() for item in items],
    )
