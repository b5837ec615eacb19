"""Rejected events as a file that a person corrects, and the sending of that file."""

import json
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from hedgerow.errors import InputError
from hedgerow.schema import limits
from hedgerow.schema.events import Malformed, check_size, decode_events, parse_leniently
from hedgerow_console.terminal.export import is_parquet
from hedgerow_console.terminal.rejections import Rejected
from hedgerow_producer.batcher import ENTRY_EVENTS
from hedgerow_producer.sender import Sender
from hedgerow_producer.streams import are_committed
from hedgerow_producer.tasks import task_settings
from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.sync import run

_ENTRY_BYTES = 2**19
_TIMEOUT_SECONDS = 10


def write_for_correction(path: Path, rejected: Iterable[Rejected]) -> int:
    """Write a line for each event, and count them. An existing file may hold corrections."""
    lines = [
        {"number": one.number, "reason": one.reason, **content}
        for one in rejected
        for content in _contents(one.text)
    ]
    with path.open("xb") as file:
        if is_parquet(path):
            import polars as pl

            rows = [line | {"event": json.dumps(line["event"])} for line in lines]
            texts = dict.fromkeys(("reason", "event", "text"), pl.String)
            pl.DataFrame(rows, {"number": pl.Int64, **texts}).write_parquet(file)
        else:
            for line in lines:
                text = json.dumps(line, ensure_ascii=False) + "\n"
                file.write(text.encode(errors="backslashreplace"))
    return len(lines)


def read_corrected(path: Path) -> list[bytes]:
    """Every line's event, or InputError naming the first line that would be rejected unread."""
    events = []
    for number, line in enumerate(_lines_of(path), 1):
        try:
            events += [_event_of(line)] if line.strip() else []
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}; nothing was sent") from None
    return events


def _lines_of(path: Path) -> list[str]:
    if is_parquet(path):
        import polars as pl

        try:
            return pl.read_parquet(path, glob=False)["event"].cast(str).fill_null("").to_list()
        except pl.exceptions.PolarsError:
            raise InputError(f"{path} is not Parquet with a column named event") from None
    try:
        return path.read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise InputError(f"{path} must be saved as UTF-8; nothing was sent") from None


def send_events(client: Client, task: str, events: list[bytes]) -> list[tuple[int, bytes]]:
    """Returns the partition and id of each entry that they went in."""
    sender = Sender(client, task, task_settings(client, task))
    entries = (sender.entry("json", b"[%b]" % b",".join(some)) for some in _in_batches(events))
    delivered = (run(sender.deliver(entry, _TIMEOUT_SECONDS)) for entry in entries)
    return [each for ids in delivered for each in ids.items()]


def are_read(client: Client, task: str, entries: list[tuple[int, bytes]]) -> bool:
    """Waits a little for the workers to commit them."""
    return run(are_committed(client, task, dict(entries), time.monotonic() + _TIMEOUT_SECONDS))


def _contents(text: str) -> list[dict[str, object]]:
    try:
        check_size(text.encode())
        parsed = parse_leniently(text.encode())
    except InputError:
        parsed = None
    items = parsed if isinstance(parsed, list) else [parsed]
    if items and all(isinstance(item, dict) for item in items):
        return [{"event": item} for item in items]
    return [{"event": None, "text": text}]


def _event_of(line: str) -> bytes:
    parsed = parse_leniently(line.encode())
    event = parsed.get("event", parsed) if isinstance(parsed, dict) else None
    if not isinstance(event, dict):
        raise InputError('its "event" must be an object; write one, or delete the line')
    text = json.dumps(event, separators=(",", ":")).encode()
    if len(text) > limits.ENTRY_BYTES - len(b"[]"):
        raise InputError(f"an entry holds at most {limits.ENTRY_BYTES:,} bytes")
    if isinstance(decoded := decode_events(text)[0], Malformed):
        raise InputError(decoded.reason)
    return text


def _in_batches(events: list[bytes]) -> Iterator[list[bytes]]:
    start = size = 0
    for place, event in enumerate(events):
        if size and (size + len(event) > _ENTRY_BYTES or place - start == ENTRY_EVENTS):
            yield events[start:place]
            start, size = place, 0
        size += len(event)
    if size:
        yield events[start:]
