"""Which settings of an existing task may change, at once or by a rebuild, or for a comparison."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from hedgerow.errors import InputError
from hedgerow.schema.rule_catalog import BANDIT, RULES
from hedgerow.schema.settings import CUSTOM_LOSS, Settings, check_comparable, make_settings

_OF_SOME_RULES = tuple(dict.fromkeys(name for rule in RULES.values() for name in rule.settings))
_OF_EVERY_RULE = ("gradient", "forget", "prior", "pool", "convex", "max_experts", "table_bytes")
CHANGEABLE = ("rule", "loss", "level", "coverage", *_OF_SOME_RULES, *_OF_EVERY_RULE)
LIVE = (
    *(
        "experts",
        "deadline",
        "backfill",
        "classes",
        "floor",
        "ceiling",
        "lower",
        "upper",
        "feedback",
    ),
    *("max_experts", "max_series", "max_open_rounds", "table_bytes"),
    *("history_bytes", "backlog_bytes", "forecast_bytes", "rejected_bytes"),
)
_Switches: Any = Annotated[int, msgspec.Meta(ge=0)] | None


def live_settings(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """The settings with some that are `LIVE` changed. None or "default" restores a default."""
    if not changes:
        raise InputError(f"give a new value for at least one of {', '.join(LIVE)}")
    for name in changes:
        if name in CHANGEABLE and name not in LIVE:
            raise InputError(f"a new {name} needs relearning; `hedgerow task rebuild` does that")
        if name not in LIVE:
            raise InputError(f"{name} cannot be set on a live task; these can: {', '.join(LIVE)}")
    options = msgspec.structs.asdict(settings) | dict(changes)
    if (options["feedback"] == BANDIT) != settings.is_bandit:
        raise InputError("a task cannot change to or from bandit feedback; create another")
    if options["deadline"] == "none":
        del options["deadline"]
    return make_settings(**{k: v for k, v in options.items() if v not in (None, "", "default")})


def with_name(settings: Settings, old: str, new: str) -> Settings:
    """The settings, after an expert has been renamed."""
    renamed: dict[str, Any] = {
        setting: {new if name == old else name: value for name, value in given.items()}
        for setting in ("prior", "lower", "upper")
        if isinstance(given := getattr(settings, setting), dict)
    }
    experts = tuple(new if name == old else name for name in settings.experts)
    return msgspec.structs.replace(settings, experts=experts, **renamed)


def differences(before: Settings, after: Settings) -> dict[str, Any]:
    """The settings that changed, as JSON would have them."""
    old, new = (msgspec.json.decode(msgspec.json.encode(each)) for each in (before, after))
    return {name: value for name, value in new.items() if value != old[name]}


def changed_settings(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """Changing the rule or loss drops the settings tied to it. None restores a default."""
    rule = changes.get("rule", settings.rule)
    return make_settings(**_options(settings, changes, keeps_rule=rule == settings.rule))


def comparison_options(settings: Settings, changes: Mapping[str, Any]) -> dict[str, Any]:
    """For `compare_table`. Each rule starts from its own defaults."""
    if "rule" in changes:
        raise InputError("compare runs every rule, so it takes no rule")
    check_comparable(settings.feedback)
    changes = dict(changes)
    checked_switches(changes.pop("switches", None))
    options = _options(settings, changes, keeps_rule=False)
    for rule, listing in RULES.items():
        if settings.kind in listing.kinds:
            withheld = set(_OF_SOME_RULES) - set(listing.settings)
            make_settings(**{name: options[name] for name in options.keys() - withheld}, rule=rule)
    return options


def checked_switches(switches: object) -> int | None:
    """Like any setting, it may be given as text."""
    try:
        return msgspec.convert(switches, _Switches, strict=False)  # type: ignore[no-any-return]
    except msgspec.ValidationError:
        raise InputError(f"switches must be a whole number from 0 up, not {switches!r}") from None


def tuning_of(settings: Settings) -> dict[str, Any]:
    """The settings that shape its forecasts and are not its rule's defaults."""
    usual = {"kind": settings.kind, "rule": settings.rule, "loss": settings.loss}
    plain = make_settings(**usual | ({"feedback": BANDIT} if settings.is_bandit else {}))
    shaping = {*CHANGEABLE, "floor", "ceiling"} - {"max_experts", "table_bytes"}
    return {name: value for name, value in differences(plain, settings).items() if name in shaping}


def _options(settings: Settings, changes: Mapping[str, Any], *, keeps_rule: bool) -> dict[str, Any]:
    for name in changes:
        if name not in CHANGEABLE:
            raise InputError(f"{name} cannot be changed; these can: {', '.join(CHANGEABLE)}")
    if changes.get("loss") == CUSTOM_LOSS:
        raise InputError("a loss of your own works only in the Python library")
    options = msgspec.structs.asdict(settings)
    dropped = ["level"] if changes.get("loss", settings.loss) != settings.loss else []
    if not keeps_rule:
        dropped += ["rule", "gradient", *_OF_SOME_RULES]
        if settings.max_experts == (RULES[settings.rule].max_experts or Settings().max_experts):
            dropped.append("max_experts")
    options |= dict.fromkeys(dropped) | dict(changes)
    return {name: value for name, value in options.items() if value not in (None, (), "default")}
