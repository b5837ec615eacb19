"""A task's classes or quantile levels, and how values given by label become numbers."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

from hedgerow.errors import InputError
from hedgerow.schema import limits
from hedgerow.schema.events import as_number, check_name, key_text
from hedgerow.schema.phrases import first_few
from hedgerow.schema.settings import Settings

_FLOATS = {float}
_FLOAT32_PRECISION = 2**-23
_UNKNOWN_CLASS = -1.0  # No probability, so the expert sits the round out.
NO_CLASS_YET = ""  # Holds the first class's place while predictions are empty. No class has it.


class NewLabels(Exception):
    """A value can be read only once the task has these labels, which begin with its own."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = tuple(names)


def kind_of(value: object) -> str:
    """The kind of task that one expert's prediction suggests."""
    if not isinstance(value, Mapping):
        return "point"
    try:
        levels = list(map(level_text, value))
    except InputError:
        return "probabilities"
    # A classifier's classes may be 0 and 1, or none at all.
    return "probabilities" if {"0.0", "1.0"}.issuperset(levels) else "quantiles"


def takes_new_classes(settings: Settings) -> bool:
    return settings.kind == "probabilities" and not settings.classes and settings.partitions == 1


def level_text(level: Any) -> str:
    """One spelling for each level, so that "0.50" is 0.5, and 0.1 is 0.1 after float32 too."""
    try:
        number = round(float(level), 12) + 0.0
    except (TypeError, ValueError):
        number = math.nan
    if not 0 <= number <= 1:
        raise InputError(f"quantile level {level!r} is not a number from 0 to 1")
    short = round(number, 6)
    return repr(short if math.isclose(number, short, rel_tol=_FLOAT32_PRECISION) else number)


class Labels:
    """Unless the settings declare them, the first predictions do, and later ones may add classes.

    Whatever reads a value may raise NewLabels. Its caller must `settle` those, and read again.
    """

    def __init__(self, settings: Settings) -> None:
        self.kind, self.grows = settings.kind, takes_new_classes(settings)
        self.names: tuple[str, ...] = ()  # There are none where a value is one number.
        self.settled, self._bandit = False, settings.is_bandit
        self._indexes: dict[object, int] = {}
        self._in_order: tuple[object, ...] | None = None  # The labels, as a caller spells them.
        self._setting = "levels" if self.kind == "quantiles" else "classes"
        # Partitions left to their own first predictions could disagree.
        if settings.labels or self.kind in ("point", "actions") or settings.partitions > 1:
            self.settle(settings.labels)

    @property
    def components(self) -> int:
        return max(1, len(self.names))

    def settle(self, names: Iterable[str]) -> None:
        self.names, self.settled, self._in_order = tuple(names), True, None
        self._indexes = {self._text(name): index for index, name in enumerate(self.names)}

    @property
    def shown(self) -> tuple[str, ...]:
        return () if self.names == (NO_CLASS_YET,) else self.names

    def flatten(self, values: Mapping[str, Any]) -> list[float]:
        """Each expert's components in turn, with NaN for one not given."""
        if not self.settled:
            raise self._first([value for value in values.values() if value is not None])
        numbers: list[float] = []
        in_order, plain = self._in_order, not self.names
        for expert, value in values.items():
            if type(value) is dict and tuple(value) == in_order:
                numbers += value.values()
            elif plain and (value is None or type(value) is float):
                numbers.append(math.nan if value is None else value)
            else:
                numbers += self._components(value, f"the value of {expert!r}")
        if in_order and set(map(type, numbers)) != _FLOATS:
            each = (
                self._components(value, f"the value of {name!r}") for name, value in values.items()
            )
            return list(chain.from_iterable(each))
        return numbers

    def check_value(self, expert: str, value: Any) -> None:
        """Raise InputError if it has the wrong form for the task, as far as that is known."""
        with suppress(NewLabels):
            if self.settled:
                self.flatten({expert: value})

    def indexes_of(self, given: list[str]) -> list[int | None]:
        """Where each of a block's labels is among these."""
        if len(set(map(self._text, given))) < len(given):
            raise InputError("the block names the same label twice")
        if not self.settled:
            raise self._first([dict.fromkeys(given) if given else 0.0])
        if bool(given) != bool(self.names):
            raise InputError(f"the block does not suit the task, which {self._takes()}")
        indexes = [self._indexes.get(self._text(label)) for label in given]
        if self.kind == "probabilities" and None in indexes:
            raise (
                self._growth(given) if self.grows else self._not_a_class(given[indexes.index(None)])
            )
        return indexes

    def outcome(self, value: Any) -> float:
        """The outcome as a number; a class is its index."""
        if self.kind == "actions" and not self._bandit:
            raise InputError(
                "a task of kind actions is settled by losses, not by an outcome, unless it has"
                " feedback=bandit"
            )
        if self.kind != "probabilities" or (self.settled and not self.names):
            return as_number(value, "the outcome")
        if not self.settled:
            raise InputError("the classes are not known yet; declare them, or predict first")
        if type(value) is str and value in self._indexes and value != NO_CLASS_YET:
            return float(self._indexes[value])
        whole = isinstance(value, float) and value.is_integer()
        spelling = str(value).lower() if type(value) is bool else str(int(value)) if whole else None
        index = self._indexes.get(key_text(value), self._indexes.get(spelling))
        if index is not None and self.names[index] != NO_CLASS_YET:
            return float(index)
        if not self.grows or value is None or (isinstance(value, float) and not whole):
            raise self._not_a_class(value)
        raise self._growth([int(value) if whole else value])

    def _components(self, value: Any, what: str) -> list[float]:
        numbers = [math.nan] * self.components
        if value is None:
            return numbers
        if not self.names:
            if isinstance(value, Mapping):
                raise InputError(f"{what} must be a number: the task {self._takes()}")
            return [as_number(value, what)]
        if not hasattr(value, "items"):
            if not (isinstance(value, Collection) and len(value) == len(self.names)):
                raise InputError(f"{what} does not suit the task, which {self._takes()}")
            value = dict(zip(self.names, value, strict=True))
        stray, indexes = False, []
        for label, number in value.items():
            if number is not None:
                given = number if type(number) is float else as_number(number, what)
                index = self._indexes.get(label)
                index = self._indexes.get(self._text(label)) if index is None else index
                indexes.append(index)
                if self.grows and (index is None or label == NO_CLASS_YET):
                    raise self._growth(value.keys())
                if index is not None:
                    numbers[index] = given
                stray |= index is None and given != 0
        if len(value) == len(indexes) and indexes == list(range(len(numbers))):
            self._in_order = tuple(value)
        if stray and self.kind == "probabilities":
            numbers[0] = _UNKNOWN_CLASS
        return numbers

    def _first(self, values: list[Any]) -> NewLabels:
        sets = [list(map(self._text, value.keys())) for value in values if hasattr(value, "keys")]
        counts = Counter(label for labels in sets for label in labels)
        names = list(counts)
        if self.kind == "quantiles":
            names = sorted((name for name in names if 2 * counts[name] >= len(sets)), key=float)
        binary = values and not any(isinstance(value, Collection) for value in values)
        if sets and self.grows:
            return self._checked(names) if names else NewLabels([NO_CLASS_YET])
        if not (names or (binary and self.grows)):
            raise InputError(
                f"the {self._setting} are not known yet; declare them with the {self._setting}"
                " setting, or give a value for each of them by name"
            )
        return self._checked(names)

    def _growth(self, labels: Iterable[object]) -> NewLabels:
        return self._checked(list(dict.fromkeys([*self.shown, *map(key_text, labels)])))

    def _checked(self, names: list[str]) -> NewLabels:
        if len(names) > limits.LABELS:
            raise InputError(f"a task has at most {limits.LABELS:,} {self._setting}")
        for name in names:
            check_name("a class", name)
        return NewLabels(names)

    def _text(self, label: object) -> str:
        return level_text(label) if self.kind == "quantiles" else key_text(label)

    def _takes(self) -> str:
        if not self.names:
            return f"is of kind {self.kind} and takes single numbers"
        return f"takes a value for each of the {self._setting} {first_few(self.names)}"

    def _not_a_class(self, given: object) -> InputError:
        return InputError(f"{given!r} is not one of the classes {first_few(self.names)}")
