"""How every rule did on the same rounds, beside the oracles."""

from typing import TYPE_CHECKING

import msgspec

from hedgerow.schema.summary import Gain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

THIS_TASK = "this task"  # Among the rules of a task's comparison: its own, with its own settings.


class Worst(msgspec.Struct):
    """The series on which a blend loses most a round."""

    series: str
    loss_per_round: float


class Standing(msgspec.Struct, omit_defaults=True):
    """How a rule or an oracle did. One that has no loss has a reason."""

    loss: float | None  # Summed over the rounds.
    loss_per_round: float | None
    ratio: float | None  # To the plain mean's loss, if that is above zero.
    against_mean: Gain | None = None
    weights: dict[str, float] | None = None
    switches: int | None = None
    reason: str | None = None
    worst: Worst | None = None
    scale_free: Gain | None = None
    shares: dict[str, float] | None = None  # Where experts sleep, their weights' mean over rounds.


class Comparison(msgspec.Struct, omit_defaults=True):
    """docs/cli.md explains the oracles, which nobody could have run at the time."""

    kind: str
    loss: str
    rounds: int
    mean_loss: float
    rules: dict[str, Standing]
    oracles: dict[str, Standing]
    left_out: int = 0  # Rounds whose outcome `auto` found suspect, which nobody is scored on.
    # For each rule, counts of rounds and its summed gain over the plain mean by then.
    curves: dict[str, tuple[list[int], list[float]]] = {}
    notes: list[str] = []  # What was assumed of the table, and what was left out.
    own_settings: str | None = None  # Those of THIS_TASK, in words.

    def plot(self) -> "Figure":
        """Draw each one's loss, and the rules' gains over time."""
        from hedgerow.views.plots import plot_comparison

        return plot_comparison(self)

    def __repr__(self) -> str:
        shown = (name for name in self.__struct_fields__ if name != "curves")
        return f"Comparison({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    def _repr_html_(self) -> str:
        from hedgerow.views.html import comparison_html

        return comparison_html(self)
