"""A round's context as the kernels see it: its time, then a slot for each name. NaN is missing."""

from typing import Final

TIME: Final = 0  # Days since 1970 on the round's own clock, if its id is a date or a time.
FIRST_NAMED: Final = 1
MOST_NAMES: Final = 32

# A category is stored as this times a whole number from 1 to 2**48, a hash of its name and text.
# No number that a user may send is as large.
CATEGORY_UNIT: Final = 2.0**200
