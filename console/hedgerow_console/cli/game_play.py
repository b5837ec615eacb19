"""`hedgerow game play`: the user picks rows, and Hedge picks columns."""

import sys

import numpy as np

from hedgerow.games import Game
from hedgerow.games.hedge import Hedge
from hedgerow.games.matrix_files import Payoffs
from hedgerow.games.payoffs import Matrix
from hedgerow.schema.phrases import counted, first_few, number
from hedgerow_console.terminal.games import labels_of, mix_words
from hedgerow_console.terminal.text import printable

_MOVES = ["rock", "paper", "scissors"]
ROCK_PAPER_SCISSORS = Payoffs(np.array([[0.0, -1, 1], [1, 0, -1], [-1, 1, 0]]), _MOVES, _MOVES)
_LISTED = 12
_STOPS = ("q", "quit", "exit")


class Match:
    def __init__(
        self, payoffs: Payoffs, other: Matrix | None, losses: bool, seed: int | None
    ) -> None:
        self._sign, self._verb = (-1, "lose") if losses else (1, "get")
        self._game = Game(
            self._sign * payoffs.matrix, None if other is None else self._sign * other
        )
        height, width = self._game.shape
        self._rows, self._columns = (
            labels_of(payoffs.rows, height),
            labels_of(payoffs.columns, width),
        )
        self._hedge, self._random = Hedge(width), np.random.default_rng(seed)
        self._played = np.zeros(height)
        self._total = self._expected = 0.0  # The user's payoffs, and Hedge's before its draws.

    def run(self, rounds: int | None) -> None:
        moves = first_few(self._rows, _LISTED)
        _say(f"Your moves: {moves}. Type a name, its start or its number; q stops.")
        _say("Hedge draws its move before it sees yours, and learns from what you have played.")
        while self._played.sum() != rounds:
            column = int(self._random.choice(len(self._columns), p=self._hedge.strategy))
            if (row := self._ask()) is None:
                break
            self._settle(row, column)
        self._sum_up()

    def _ask(self) -> int | None:
        while True:
            try:
                typed = input("> " if sys.stdin.isatty() else "").strip()
            except (EOFError, KeyboardInterrupt):
                print()
                return None
            if (row := self._named(typed)) is not None:
                return row
            if typed.casefold() in _STOPS:
                return None
            starting = [name for name in self._rows if name.casefold().startswith(typed.casefold())]
            if typed and len(starting) == 1:
                return self._rows.index(starting[0])
            if typed and starting:
                _say(f"{typed!r} could be {' or '.join(starting[:_LISTED])}.")
            elif typed:
                _say(
                    f"There is no move {typed!r}. Type a name, or 1 to {len(self._rows)}; q stops."
                )

    def _named(self, typed: str) -> int | None:
        """A label comes before a number, since labels may be numbers."""
        for names, wanted in [
            (self._rows, typed),
            ([name.casefold() for name in self._rows], typed.casefold()),
            (labels_of(None, len(self._rows)), typed),
        ]:
            if wanted in names:
                return names.index(wanted)
        return None

    def _settle(self, row: int, column: int) -> None:
        game = self._game
        payoff = float(game.row_payoffs[row, column])
        self._total += payoff
        self._expected += float(game.column_payoffs[row] @ self._hedge.strategy)
        self._played[row] += 1
        self._hedge.learn(1 - game.scaled[1][row])
        _say(
            f"{self._played.sum():.0f}. You: {self._rows[row]}. Hedge: {self._columns[column]}."
            f" You {self._verb} {self._shown(payoff)}; in all, {self._shown(self._total)}."
        )

    def _sum_up(self) -> None:
        if not (rounds := int(self._played.sum())):
            return
        hindsight = self._played @ self._game.column_payoffs
        best, regret = self._columns[int(hindsight.argmax())], hindsight.max() - self._expected
        each = self._shown(self._total / rounds)
        _say(f"Over {counted(rounds, 'round')}, you {self._verb} {each} a round.")
        _say(f"You played {mix_words((self._played / rounds).tolist(), self._rows)}.")
        _say(f"Hedge would now play {mix_words(self._hedge.strategy.tolist(), self._columns)}.")
        _say(f"Its expected regret against always playing {best} is {number(regret)}.")

    def _shown(self, payoff: float) -> str:
        return number(self._sign * payoff + 0)


def _say(line: str) -> None:
    print(printable(line), flush=True)
