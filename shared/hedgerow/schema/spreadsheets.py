"""How a name stays text in a CSV that a spreadsheet may open."""

import re

_FORMULA_START = r"[=+\-@\t\r]"
_FORMULA = re.compile(rf"(?![+-]\d+(\.\d+)?\Z){_FORMULA_START}")
ESCAPED = rf"^'({_FORMULA_START})"  # Its group is what the name begins with.


def spreadsheet_safe(cell: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell
