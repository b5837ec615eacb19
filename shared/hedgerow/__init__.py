"""Combine several forecasts, and learn whom to trust from each outcome."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from hedgerow.errors import HedgerowError, InputError

if TYPE_CHECKING:
    from hedgerow.backtest.compare import compare
    from hedgerow.backtest.replay import replay
    from hedgerow.backtest.result import Replay
    from hedgerow.games import Game, solve_game, solve_saddle
    from hedgerow.mixture import Mixture

__all__ = [
    "Game",
    "HedgerowError",
    "InputError",
    "Mixture",
    "Replay",
    "compare",
    "replay",
    "solve_game",
    "solve_saddle",
]

# These load numba or a solver, which a producer must not pay for.
_LAZY = {
    "Mixture": "mixture",
    "Replay": "backtest.result",
    "compare": "backtest.compare",
    "replay": "backtest.replay",
    "Game": "games",
    "solve_game": "games",
    "solve_saddle": "games",
}


def __getattr__(name: str) -> object:
    if name not in _LAZY:
        raise AttributeError(f"module 'hedgerow' has no attribute {name!r}")
    if not find_spec("hedgerow.mixture"):
        raise ImportError(
            f"hedgerow.{name} is not part of hedgerow-client. Run `pip uninstall hedgerow-client`,"
            " then install the full hedgerow: the same git URL without #subdirectory=producer"
        )
    return getattr(import_module(f"hedgerow.{_LAZY[name]}"), name)
