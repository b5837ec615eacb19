"""Entries that are built to take far more memory than their size. Run it as a program.

It gives each to a ledger under a cap on memory, and prints how long each took and why it
was rejected.
"""

import json
import resource
import time
from itertools import islice, product
from pathlib import Path
from string import ascii_letters, digits

import msgspec

from hedgerow.ledger.ledger import Ledger
from hedgerow.schema import limits
from hedgerow.schema.settings import make_settings
from hedgerow_worker.entries import apply_entry

CAP_BYTES = 384 * 2**20
_ROOM = limits.ENTRY_BYTES - 200
_LEVELS = [(place + 1) / 1001 for place in range(limits.LABELS)]
_EVENT = b'{"type":"predictions","round":"r","values":%b}'


def _filled(item):
    return b"[%b%b]" % ((item + b",") * (_ROOM // (len(item) + 1) - 1), item)


def _names(count):
    letters = [letter.encode() for letter in ascii_letters + digits]
    return map(b"".join, islice(product(letters, repeat=4), count))


def _said(count, value):
    return _EVENT % (b"{%b}" % b",".join(b'"%b":%b' % (name, value) for name in _names(count)))


def _block(**changes):
    fields = {"experts": ["a"], "rounds": b"x\0", "predictions": bytes(8), "outcomes": bytes(8)}
    return msgspec.msgpack.encode(fields | changes)


def _claiming(field, header):
    return _block(**{field: msgspec.Raw(header + b"\xff\xff\xff\xff")})


def _array(item):
    count = _ROOM // len(item)
    return msgspec.Raw(b"\xdd" + count.to_bytes(4) + item * count)


def _one_level_of_many():
    rows = limits.ENTRY_EVENTS
    numbers = {"predictions": bytes(80 * rows), "outcomes": bytes(8 * rows)}
    names = {"experts": list("abcdefghij"), "labels": [repr(_LEVELS[0])], "rounds": b"x\0" * rows}
    return _block(kind="quantiles", **names, **numbers)


_NESTS = b"[[[[[[[[[]]]]]]]]],"
_CHOICE = b'{"type":"choose","round":1,"actions":[%b"a"]}'
_NOT_A_BLOCK = "not a valid block"

# By field: what makes each payload, and words from the reason for which it must be rejected.
CASES = {
    "json": {
        "empty arrays": (lambda: _filled(b"[]"), "2,000,000 values"),
        "numbers": (lambda: _filled(b"0.5"), "2,000,000 values"),
        "many nests": (lambda: _filled(b"[" * 100 + b"]" * 100), "2,000,000 values"),
        "nests within the limit": (lambda: b"[[%b0]]" % (_NESTS * 190_000), "`object`"),
        "ticks": (lambda: b"[%b0]" % (b'{"type":"tick"},' * 200_000), "100,000 events"),
        "one deep nest": (lambda: b"[" * 10**6, "nested too deeply"),
        "one deep value": (lambda: _EVENT % (b'{"a":' * 10**6), "nested too deeply"),
        "cut short": (lambda: _said(200_000, b"1.5")[:-1], "not valid JSON"),
        "a long name": (lambda: _EVENT % (b'{"%b":null}' % (b"x" * _ROOM)), "256 characters"),
        "a long field": (lambda: b'{"type":"tick","%b":1}' % (b"x" * _ROOM), "unknown field"),
        "a long number": (lambda: _EVENT % (b'{"a":%b}' % (b"9" * _ROOM)), "not valid JSON"),
        "more experts than any task": (lambda: _said(200_000, b"{}"), "<= 50000"),
        "more experts than this task": (lambda: _said(50_000, b"null"), "max_experts"),
        "actions": (lambda: _CHOICE % (b'"ab",' * 500_000), "<= 50000"),
    },
    "unread": {"rows": (lambda: _filled(b'{"reason":"","text":""}'), "100,000 events")},
    "block": {
        "claims experts": (lambda: _claiming("experts", b"\xdd"), _NOT_A_BLOCK),
        "claims series": (lambda: _claiming("series", b"\xdd"), _NOT_A_BLOCK),
        "claims numbers": (lambda: _claiming("predictions", b"\xc6"), _NOT_A_BLOCK),
        "claims fields": (lambda: b"\xdf\xff\xff\xff\xff", _NOT_A_BLOCK),
        "nested": (lambda: _block(experts=msgspec.Raw(b"\x91" * 10**6)), _NOT_A_BLOCK),
        "experts": (lambda: _block(experts=_array(b"\xa2ab")), "<= 50000"),
        "series": (lambda: _block(series=_array(b"\xa2ab")), "<= 100000"),
        "labels": (lambda: _block(labels=_array(b"\xa2ab")), "<= 1000"),
        "rounds": (lambda: _block(rounds=b"x\0" * (_ROOM // 2)), "100,000 rounds"),
        "one level of many": (_one_level_of_many, "numbers"),
    },
}


def _cap_memory():
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    cap = pages * resource.getpagesize() + CAP_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))


def _reasons(field, payload):
    ledger = Ledger(make_settings(levels=_LEVELS))
    apply_entry(ledger, b"1-0", {field.encode(): payload})
    return [one.reason for one in ledger.drain().rejections]


if __name__ == "__main__":
    _reasons("json", b"{}")  # Loads the kernels.
    _cap_memory()
    for field, cases in CASES.items():
        for name, (make, _) in cases.items():
            payload, began = make(), time.process_time()
            reasons = _reasons(field, payload)
            seconds = round(time.process_time() - began, 3)
            print(json.dumps({"name": name, "seconds": seconds, "reasons": reasons}))
