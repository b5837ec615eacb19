"""The list of rules. To add one, write its module in `rules/` and give it a line in RULES."""

from typing import Final, NamedTuple

KINDS = ("point", "probabilities", "quantiles", "actions")
_WITH_PREDICTIONS = KINDS[:3]
BANDIT: Final = "bandit"  # The feedback. To the rules it is a kind of its own.


class Listing(NamedTuple):
    """What can be known of a rule without loading numba."""

    module: str
    settings: tuple[str, ...] = ()  # Those that not every rule takes.
    gradient: bool = True
    kinds: tuple[str, ...] = KINDS
    max_experts: int | None = None


RULES = {
    "auto": Listing("hedgerow.rules.auto", ("floor", "ceiling"), kinds=_WITH_PREDICTIONS),
    "ewa": Listing("hedgerow.rules.ewa", ("eta",), gradient=False),
    "fixed_share": Listing("hedgerow.rules.fixed_share", ("eta", "alpha"), gradient=False),
    "mlpol": Listing("hedgerow.rules.mlpol"),
    "boa": Listing("hedgerow.rules.boa"),
    "mlprod": Listing("hedgerow.rules.mlprod"),
    "mlewa": Listing("hedgerow.rules.mlewa"),
    "ogd": Listing("hedgerow.rules.ogd", ("alpha",)),
    # A step's time grows with the cube of the experts.
    "ridge": Listing("hedgerow.rules.ridge", ("penalty",), kinds=KINDS[:2], max_experts=500),
    "ftrl": Listing("hedgerow.rules.ftrl", ("eta", "lower", "upper")),
    "mean": Listing("hedgerow.rules.mean"),
    "median": Listing("hedgerow.rules.median", kinds=_WITH_PREDICTIONS),
    "tsallis": Listing("hedgerow.rules.tsallis", gradient=False, kinds=(BANDIT,)),
}

DEFAULT_RULE = "auto"
