"""A task's settings, checked once and then frozen."""

from collections.abc import Collection
from typing import Annotated, Any, Final, Literal

import msgspec
from msgspec import Meta

from hedgerow.errors import InputError
from hedgerow.schema import limits
from hedgerow.schema.events import Name, Number, check_name
from hedgerow.schema.rule_catalog import BANDIT, DEFAULT_RULE, KINDS, RULES
from hedgerow.schema.setting_values import plain_options

CUSTOM_LOSS = "custom"  # Stands in the settings for functions that the caller holds.

NO_BOUND: Final = "none"

# The first of each kind is its default.
LOSSES = {
    "point": ("square", "absolute", "percentage", "pinball"),
    "probabilities": ("brier", "log"),
    "quantiles": ("pinball",),
    "actions": ("given",),
}

_ONLY_FOR = {
    "classes": "probabilities",
    "levels": "quantiles",
    "level": "point",
}
_ONLY_FOR |= dict.fromkeys(("seed", "feedback"), "actions")
_DEFAULT_RULES = {"actions": "ewa", BANDIT: "tsallis"}  # The first is Hedge.
_MIB = 2**20
_ByteLimit = Annotated[int, Meta(ge=1024, le=2**40)]
_Level = Annotated[float, Meta(gt=0, lt=1)]
_Share = Annotated[float, Meta(ge=0, le=1)]
_Positive = Annotated[float, Meta(gt=0, le=1e100)]


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Build one with `make_settings`. docs/settings.md explains each field."""

    kind: str = "point"
    classes: Annotated[tuple[Name, ...], Meta(max_length=limits.LABELS)] = ()
    levels: Annotated[tuple[_Share, ...], Meta(max_length=limits.LABELS)] = ()
    loss: str = "square"
    level: _Level | None = None
    coverage: Annotated[float, Meta(ge=0, lt=1)] = 0.9
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    feedback: Literal["full", "bandit"] | None = None

    rule: str = DEFAULT_RULE
    eta: _Positive | None = None
    alpha: _Share | None = None
    penalty: _Positive | None = None
    lower: _Share | dict[Name, _Share] | None = None
    upper: _Share | dict[Name, _Share] | None = None
    gradient: bool = False
    forget: Annotated[float, Meta(gt=0, le=1)] = 1.0
    prior: dict[Name, Annotated[float, Meta(ge=1e-30, le=1e30)]] | None = None
    pool: bool = False
    convex: bool = False
    floor: Number | Literal["none"] | None = None
    ceiling: Number | Literal["none"] | None = None

    experts: tuple[Name, ...] = ()
    deadline: Annotated[float, Meta(ge=0.001, le=1e9)] | None = None
    backfill: bool = False
    partitions: Annotated[int, Meta(ge=1, le=limits.PARTITIONS)] = 1

    max_experts: Annotated[int, Meta(ge=1, le=limits.EXPERTS)] = 2_000
    max_series: Annotated[int, Meta(ge=1, le=4_000_000)] = 4_000_000
    max_open_rounds: Annotated[int, Meta(ge=1, le=10**9)] = 10_000_000
    table_bytes: _ByteLimit = 8192 * _MIB
    history_bytes: _ByteLimit = 256 * _MIB
    backlog_bytes: _ByteLimit = 256 * _MIB
    forecast_bytes: _ByteLimit = 256 * _MIB
    rejected_bytes: _ByteLimit = 64 * _MIB

    @property
    def labels(self) -> tuple[str, ...]:
        """The declared classes or levels, as text."""
        return self.classes or tuple(map(repr, self.levels))

    @property
    def is_bandit(self) -> bool:
        return self.feedback == BANDIT

    def as_json(self) -> bytes:
        """Unset ones are left out, since an older client refuses a name that it does not know."""
        unset = {"partitions": None} if self.partitions == 1 else {}
        given = (msgspec.structs.asdict(self) | unset).items()
        return msgspec.json.encode({name: value for name, value in given if value is not None})

    def check_experts(self, experts: Collection[str]) -> None:
        """Raise InputError unless the settings suit exactly these experts."""
        for setting in ("prior", "lower", "upper"):
            given = getattr(self, setting)
            for name in given if isinstance(given, dict) else ():
                if name not in experts:
                    raise InputError(f"{setting} names {name!r}, who is not among the experts")
        if self.lower is None and self.upper is None:
            return
        _check_limits(self, experts)
        if sum(self.limits_of(name)[1] for name in experts) < 1 - 1e-9:
            raise InputError("the upper limits add up to less than 1")

    def prior_of(self, expert: str) -> float:
        """One who is not named gets 1, or the average if those given are shares of 1."""
        given = self.prior or {}
        if expert in given:
            return given[expert]
        return 1 / len(given) if abs(sum(given.values()) - 1) < 0.02 else 1.0

    def limits_of(self, expert: str) -> tuple[float, float]:
        """The least and the most weight that the expert may have."""
        lower, upper = (
            limit.get(expert) if isinstance(limit, dict) else limit
            for limit in (self.lower, self.upper)
        )
        return lower or 0.0, 1.0 if upper is None else upper


def make_settings(**options: Any) -> Settings:
    """Check the options and fill in the defaults. Values may be text, as on a command line."""
    for name in options:
        _check_choice("setting", name, Settings.__struct_fields__)
    options = plain_options(options)
    _settle_kind_and_loss(options)
    _settle_rule(options)
    try:
        settings = msgspec.convert(options, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"bad setting: {str(error).replace('`$.', '`')}") from None
    settings = msgspec.structs.replace(settings, levels=tuple(sorted(settings.levels)))
    _check_together(settings)
    return settings


def check_comparable(feedback: object) -> None:
    if feedback == BANDIT:
        raise InputError(
            "compare needs every action's loss, which bandit feedback does not give; the summary"
            " has an estimate of each"
        )


def _settle_kind_and_loss(options: dict[str, Any]) -> None:
    if "loss" in options and options["loss"] != CUSTOM_LOSS:
        _check_choice("loss", options["loss"], dict.fromkeys(sum(LOSSES.values(), ())))
    implied = [_ONLY_FOR[name] for name in ("classes", "levels", "feedback") if name in options]
    implied += [kind for kind, losses in LOSSES.items() if options.get("loss") in losses]
    kind = options.setdefault("kind", implied[0] if implied else "point")
    _check_choice("kind", kind, KINDS)
    loss = options.setdefault("loss", LOSSES[kind][0])
    if loss not in LOSSES[kind] and (loss, kind) != (CUSTOM_LOSS, "point"):
        raise InputError(
            f"the {loss} loss does not suit kind {kind}; choose from {', '.join(LOSSES[kind])}"
        )
    for name, owner in _ONLY_FOR.items():
        if name in options and kind != owner:
            raise InputError(f"{name} is a setting of kind {owner}, not of {kind}")
    if (kind, loss) == ("point", "pinball"):
        options.setdefault("level", 0.5)
    elif "level" in options:
        raise InputError("level is a setting of the pinball loss only")


def _settle_rule(options: dict[str, Any]) -> None:
    kind, rule = options["kind"], options.setdefault("rule", DEFAULT_RULE)
    _check_choice("rule", rule, RULES)
    if "feedback" in options:
        _check_choice("feedback", options["feedback"], ("full", BANDIT))
    kind = BANDIT if options.get("feedback") == BANDIT else kind
    if rule == DEFAULT_RULE:
        rule = options["rule"] = _DEFAULT_RULES.get(kind, rule)
    listing = RULES[rule]
    if listing.kinds == (BANDIT,) != (kind,):
        raise InputError(f"rule {rule} needs feedback=bandit")
    if kind not in listing.kinds:
        suitable = [name for name, other in RULES.items() if kind in other.kinds]
        what = "bandit feedback" if kind == BANDIT else f"kind {kind}"
        raise InputError(f"rule {rule} does not suit {what}; choose from {', '.join(suitable)}")
    for name in options.keys() - set(listing.settings):
        if owners := [other for other, entry in RULES.items() if name in entry.settings]:
            raise InputError(f"{name} is a setting of rule {', '.join(owners)}, not of {rule}")
    options.setdefault("gradient", listing.gradient)
    if listing.max_experts:
        options.setdefault("max_experts", listing.max_experts)


def _check_together(settings: Settings) -> None:
    for setting, names in (("experts", settings.experts), ("classes or levels", settings.labels)):
        for name in names:
            check_name(f"a name in {setting}", name)
        if len(set(names)) < len(names):
            raise InputError(f"{setting} names the same one twice")
    bounds = [bound for bound in (settings.floor, settings.ceiling) if isinstance(bound, float)]
    if bounds and settings.kind == "probabilities":
        raise InputError("floor and ceiling do not suit kind probabilities")
    if bounds != sorted(bounds):
        raise InputError("the floor is above the ceiling")
    if len(settings.classes) == 1:
        raise InputError("classes needs at least two")
    if len(settings.experts) > settings.max_experts:
        raise InputError(f"too many experts: max_experts is {settings.max_experts:,}")
    if settings.kind == "actions" and settings.backfill:
        raise InputError("backfill does not suit kind actions: a choice cannot follow its losses")
    if settings.partitions > 1 and settings.kind == "quantiles" and not settings.levels:
        raise InputError("a task with partitions must declare its levels, so that they all agree")
    if settings.experts:
        settings.check_experts(settings.experts)
    else:
        limited = [limit for limit in (settings.lower, settings.upper) if isinstance(limit, dict)]
        _check_limits(settings, set().union(*limited) or {"every expert"})


def _check_limits(settings: Settings, experts: Collection[str]) -> None:
    bounds = {name: settings.limits_of(name) for name in experts}
    for name, (lower, upper) in bounds.items():
        if lower > upper:
            raise InputError(f"the lower limit of {name} is above the upper")
    if sum(lower for lower, _ in bounds.values()) > 1 + 1e-9:
        raise InputError("the lower limits add up to more than 1")


def _check_choice(what: str, given: object, choices: Collection[str]) -> None:
    if given not in list(choices):
        raise InputError(f"unknown {what} {given!r}; choose from {', '.join(choices)}")
