"""A round's context as the kernels see it: its time, then a slot for each name. NaN is missing."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b
from typing import Any, Final, TypeAlias

from hedgerow.errors import InputError
from hedgerow.schema import limits

TIME: Final = 0  # Days since 1970 on the round's own clock, if its id is a date or a time.
FIRST_NAMED: Final = 1
MOST_NAMES: Final = 32

# A category is stored as this times a whole number from 1 to 2**48, a hash of its name and text.
# No number that a user may send is as large.
CATEGORY_UNIT: Final = 2.0**200

# A number, a category, or None for missing.
ContextValue: TypeAlias = float | str | None

# How a category is shown once only its hash is left. This text stands for the same category.
_CODE = re.compile(r"#[0-9a-f]{12}")


def checked_value(name: str, value: Any) -> ContextValue:
    """A caller's value in its plain form. Raises InputError for one that context cannot hold."""
    if isinstance(value, str):
        if len(value) > limits.NAME_CHARACTERS:
            raise InputError(f"context {name!r} is longer than {limits.NAME_CHARACTERS} characters")
        return str(value) or None
    if value is None:
        return None
    try:
        number = float(value.__float__())  # `float` alone would parse bytes.
    except OverflowError:
        number = math.inf
    except (AttributeError, TypeError, ValueError):
        raise InputError(f"context {name!r} must be a number or text, not {value!r:.60}") from None
    if abs(number) > limits.MAGNITUDE:
        raise InputError(f"context {name!r} must be a finite number within ±{limits.MAGNITUDE:g}")
    return None if math.isnan(number) else number


def check_name_count(count: int) -> None:
    if count > MOST_NAMES:
        raise InputError(f"too many names of context: a task holds at most {MOST_NAMES}")


def stored_value(name: str, value: ContextValue) -> float:
    """What a slot holds for a value that has been checked."""
    if isinstance(value, str):
        return _category(name, value) if value else math.nan
    return math.nan if value is None else value


def shown_value(stored: float) -> ContextValue:
    """The reverse of `stored_value`, except that a category comes back as its code."""
    if stored >= CATEGORY_UNIT:
        return f"#{int(stored / CATEGORY_UNIT) - 1:012x}"
    return None if math.isnan(stored) else stored


def shown_context(names: Iterable[str], slots: Iterable[float]) -> dict[str, float | str]:
    """By name, without those that are missing."""
    shown = zip(names, map(shown_value, slots), strict=True)
    return {name: value for name, value in shown if value is not None}


@lru_cache(maxsize=4096)
def _category(name: str, text: str) -> float:
    spelt = f"{name}\0{text}".encode(errors="surrogatepass")
    digits = text[1:] if _CODE.fullmatch(text) else blake2b(spelt, digest_size=6).hexdigest()
    return CATEGORY_UNIT * (int(digits, 16) + 1)
