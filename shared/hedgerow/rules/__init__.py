"""The list of rules. To add one, write its module here and give it a line in RULES."""

from typing import NamedTuple


class Listing(NamedTuple):
    """What can be known of a rule without loading numba."""

    module: str
    settings: tuple[str, ...] = ()  # Its kernels get these in order, with NaN for one not given.
    gradient: bool = True


RULES = {
    "ewa": Listing("hedgerow.rules.ewa", settings=("eta",), gradient=False),
    "mlpol": Listing("hedgerow.rules.mlpol"),
    "mean": Listing("hedgerow.rules.mean"),
}

DEFAULT_RULE = "mlpol"
