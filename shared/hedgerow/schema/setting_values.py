"""Converts settings given as command-line text or numpy values to built-in types."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from hedgerow.errors import InputError
from hedgerow.schema.events import key_text

SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_LISTS, _BY_EXPERT = ("experts", "classes", "levels"), ("prior", "lower", "upper")


def plain_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given, as built-in values."""
    plain = {}
    for name, given in options.items():
        if isinstance(given, str):
            value = _from_text(name, given)
        elif name in _BY_EXPERT and hasattr(given, "keys"):
            value = {key_text(expert): _builtin(number) for expert, number in given.items()}
        else:
            value = _builtin(given)
        if name in ("experts", "classes") and isinstance(value, list | tuple):
            value = list(map(key_text, value))
        elif name in _BY_EXPERT and isinstance(value, list | tuple):
            experts = plain_options({"experts": options.get("experts")}).get("experts")
            value = _in_order(name, value, experts or list(map(str, range(len(value)))))
        if value not in (None, [], (), {}):
            plain[name] = value
    return plain


def _from_text(name: str, text: str) -> Any:
    if name == "deadline":
        return seconds(text, "deadline")
    if name in ("floor", "ceiling"):
        return _bound(name, text)
    if name in _LISTS:
        return [item.strip() for item in text.split(",")]
    if name not in _BY_EXPERT or (name != "prior" and not re.search("[:=]", text)):
        return text
    pairs = [re.fullmatch(r"\s*(.+?)\s*[:=]\s*([^:=]+?)\s*", item) for item in text.split(",")]
    if not all(pairs):
        raise InputError(f"{name} takes names and numbers, as in a:3,b:1, not {text!r}")
    return {pair[1]: pair[2] for pair in pairs if pair}


def _bound(name: str, text: str) -> float | str:
    try:
        return "none" if text.lower() == "none" else float(text)
    except ValueError:
        raise InputError(f"{name} takes a number or none, not {text!r}") from None


def _in_order(name: str, numbers: Any, experts: list[str]) -> dict[str, Any]:
    if len(numbers) != len(experts):
        raise InputError(f"{name} has {len(numbers)} numbers for {len(experts)} experts")
    return dict(zip(experts, numbers, strict=True))


def seconds(text: str, what: str) -> float:
    match = re.fullmatch(r"(\d*\.?\d+) ?(ms|s|m|h|d)?", text)
    if not match:
        raise InputError(f"{what} {text!r} is not a duration such as 500ms, 5s, 10m, 2h or 1d")
    return float(match[1]) * SECONDS[match[2] or "s"]


def _builtin(value: Any) -> Any:
    return msgspec.to_builtins(value, enc_hook=_from_numpy)


def _from_numpy(value: Any) -> object:
    if not hasattr(value, "tolist"):
        raise InputError(f"bad setting: {value!r} is not a number, text or list")
    return value.tolist()
