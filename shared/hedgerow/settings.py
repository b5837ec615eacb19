"""A task's settings, checked once and then frozen."""

import re
from collections.abc import Collection
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from hedgerow.errors import InputError
from hedgerow.events import Name, check_name
from hedgerow.rules import DEFAULT_RULE, RULES

KINDS = ("point",)
LOSSES = ("square", "absolute", "percentage", "pinball")

_MIB = 2**20
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_ByteLimit = Annotated[int, Meta(ge=1024, le=2**40)]


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Build one with `make_settings`. docs/settings.md explains each field."""

    kind: str = "point"
    rule: str = DEFAULT_RULE
    loss: str = "square"
    level: Annotated[float, Meta(gt=0, lt=1)] | None = None
    eta: Annotated[float, Meta(gt=0, le=1e100)] | None = None
    gradient: bool = False
    pool: bool = False

    experts: tuple[Name, ...] = ()
    deadline: Annotated[float, Meta(ge=0.001, le=1e9)] | None = None
    backfill: bool = False

    max_experts: Annotated[int, Meta(ge=1, le=50_000)] = 2_000
    max_series: Annotated[int, Meta(ge=1, le=4_000_000)] = 1_000_000
    max_open_rounds: Annotated[int, Meta(ge=1, le=10**9)] = 1_000_000
    max_cells: Annotated[int, Meta(ge=1, le=2**40)] = 2**27
    history_bytes: _ByteLimit = 256 * _MIB
    backlog_bytes: _ByteLimit = 256 * _MIB
    forecast_bytes: _ByteLimit = 256 * _MIB
    rejected_bytes: _ByteLimit = 64 * _MIB


def make_settings(**options: Any) -> Settings:
    """Check the options and fill in the defaults. Values may be text, as on a command line."""
    options = {name: value for name, value in options.items() if value is not None}
    for name in options:
        _check_choice("setting", name, Settings.__struct_fields__)
    _check_choice("kind", options.get("kind", "point"), KINDS)
    _check_choice("loss", options.get("loss", "square"), LOSSES)
    rule = options.get("rule", DEFAULT_RULE)
    _check_choice("rule", rule, RULES)

    for name in options.keys() - set(RULES[rule].settings):
        if owners := [other for other, entry in RULES.items() if name in entry.settings]:
            raise InputError(f"{name} is a setting of rule {' and '.join(owners)}, not of {rule}")
    if options.get("loss") == "pinball":
        options.setdefault("level", 0.5)
    elif "level" in options:
        raise InputError("level is a setting of the pinball loss only")
    if isinstance(options.get("deadline"), str):
        options["deadline"] = _seconds(options["deadline"])
    options.setdefault("gradient", RULES[rule].gradient)

    try:
        plain = msgspec.to_builtins(options, enc_hook=_from_numpy)
        settings = msgspec.convert(plain, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"bad setting: {str(error).replace('`$.', '`')}") from None
    for expert in settings.experts:
        check_name("an expert's name", expert)
    if len(set(settings.experts)) < len(settings.experts):
        raise InputError("experts names the same expert twice")
    if len(settings.experts) > settings.max_experts:
        raise InputError(f"experts is longer than max_experts ({settings.max_experts})")
    return settings


def _check_choice(what: str, given: object, choices: Collection[str]) -> None:
    if given not in list(choices):
        raise InputError(f"unknown {what} {given!r}; choose from {', '.join(choices)}")


def _seconds(text: str) -> float:
    match = re.fullmatch(r"(\d*\.?\d+) ?(ms|s|m|h|d)?", text)
    if not match:
        raise InputError(f"deadline {text!r} is not a duration such as 500ms, 5s, 10m, 2h or 1d")
    return float(match[1]) * _SECONDS[match[2] or "s"]


def _from_numpy(value: Any) -> object:
    if not hasattr(value, "tolist"):
        raise InputError(f"bad setting: {value!r} is not a number, text or list")
    return value.tolist()
