"""What a column's name says: a model's level, class or bound, and how far ahead it forecasts."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from hedgerow.tables.parse.header import plain

_NUMBER = r"(\d*\.?\d+)"
_SIDE = re.compile(rf"(?i)(.+?)[-_. ](lo|hi|lower|upper)[-_ ]?{_NUMBER}%?")
_QUANTILE = re.compile(rf"(?i)(.+?)(?:[-_]ql|-q-|[-_ ]quantile[-_ ]?){_NUMBER}")
# These could be the names of models too, so they count only in a table of quantiles.
_MAYBE_QUANTILE = re.compile(rf"(?i)(.+?)[-_. ](?:[pq][-_]?|(?=0\.)){_NUMBER}")
_MEDIAN = re.compile(r"(?i)(.+)[-_. ]median")
_BOUND = re.compile(r"(.*?)_?(?<![^_])(lower|upper|lo|hi|lwr|upr)(_bound|_ci|_limit)?")
_PARAMETER = re.compile(
    r"(.+?)_(loc|scale|df|std|sd|se|stderr|sigma|var|variance|total_count|logits|probs|log_mu)(_\d+)?"
)
_AHEAD = re.compile(
    r"(?:(?P<count>\d+|one|two|three|four)_?)?(?<![a-z])(?P<unit>[a-z]+?)s?_?ahead"
    r"|(?<![a-z])(?:next_(?P<next>hour|day|week|month)|[dj][_+](?P<days>\d)(?!\d)$)"
)
_COUNTS = {"one": 1, "two": 2, "three": 3, "four": 4}
_DAY = 86400
_UNITS = {
    **dict.fromkeys(("min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), _DAY),
    **dict.fromkeys(("w", "wk", "week"), 7 * _DAY),
    "month": 28 * _DAY,
    "quarter": 89 * _DAY,
    "year": 364 * _DAY,
}


class Lead(NamedTuple):
    amount: int
    in_seconds: bool  # Otherwise in rounds.


def level_of(name: str, *, in_quantiles: bool = True) -> tuple[str, float] | None:
    """The model and level of a name such as `ETS-lo-80`, `NHITS_ql0.1` or `TimeGPT-q-10`."""
    if found := _SIDE.fullmatch(name):
        half = _share(found[3]) / 2
        model, level = found[1], 0.5 - half if found[2].lower().startswith("lo") else 0.5 + half
    elif found := _QUANTILE.fullmatch(name) or (
        _MAYBE_QUANTILE.fullmatch(name) if in_quantiles else None
    ):
        model, level = found[1], _share(found[2])
    elif in_quantiles and (found := _MEDIAN.fullmatch(name)):
        model, level = found[1], 0.5
    else:
        return None
    return (model, round(level, 12)) if 0 <= level <= 1 else None


def class_of(name: str, classes: Collection[str] = ()) -> tuple[str, str]:
    """The model and class of a name such as `forest_cat`, or else such as `B365H`."""
    for label in sorted(classes, key=len, reverse=True):
        if found := re.fullmatch(rf"(.+)[-_. ]{re.escape(label)}", name):
            return found[1], label
    found = re.fullmatch(r"(.+)[-_. ](.+)", name)
    return (found[1], found[2]) if found else (name[:-1], name[-1:])


def columns_of(model: str, names: Collection[str]) -> list[str]:
    """The columns that hold one model's levels or classes."""
    of_levels = [name for name in names if (level_of(name) or ("",))[0] == model]
    of_classes = [name for name in names if class_of(name)[0] == model]
    return of_levels or of_classes * (len(of_classes) > 1 and model not in names)


def not_forecasts(names: Collection[str]) -> list[str]:
    """The bounds of intervals, and the parameters of distributions, among these columns."""
    spelt = {name: plain(name) for name in names}
    bounds = {name: found[1] for name in names if (found := _BOUND.fullmatch(spelt[name]))}
    sides, present = Counter(bounds.values()), set(spelt.values())

    def is_no_forecast(name: str) -> bool:
        if found := level_of(name, in_quantiles=False):
            return found[1] != 0.5 or found[0] in names
        if name in bounds:
            return bounds[name] in present or sides[bounds[name]] > 1
        parameter = _PARAMETER.fullmatch(spelt[name])
        # After an underscore, `var` or `se` may as well be a sort of model.
        unsure = parameter and parameter[2] in ("var", "se", "df") and "-" not in name
        return bool(parameter and parameter[1] in present and not unsure)

    return list(filter(is_no_forecast, names))


def lead_of(name: str) -> Lead | None:
    """How far ahead a name such as `Day-ahead forecast`, `gfs_48h_ahead` or `Prévision J-1` is."""
    if not (found := _AHEAD.search(plain(name))):
        return None
    if found["days"]:
        return Lead(int(found["days"]) * _DAY, True) if re.search(r"[DJ][-+]", name) else None
    count, unit = found["count"] or "1", found["unit"] or found["next"]
    amount = _COUNTS.get(count) or int(count)
    if unit == "step":
        return Lead(amount, False)
    return Lead(amount * _UNITS[unit], True) if unit in _UNITS else None


def _share(number: str) -> float:
    """Either 0.1 or 10 is a tenth."""
    return float(number) if number.startswith(("0.", ".")) else float(number) / 100
