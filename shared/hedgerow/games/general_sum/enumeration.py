"""All Nash equilibria of a small game, by pairing vertices of its best-response polytopes."""

from typing import NamedTuple

import numpy as np

from hedgerow.errors import HedgerowError, InputError
from hedgerow.games.general_sum.bimatrix import Bimatrix, Profile
from hedgerow.schema.arrays import Flags, Floats

MOST_ACTIONS = 28  # Of both players together.
_MOST_REPLIES = {2: 10_000, 3: 10_000, 4: 1_000, 5: 200, 6: 100}  # By the shorter side.
_MOST_EQUILIBRIA = 100_000
_TIGHT = 1e-11


class Equilibria(NamedTuple):
    """In a degenerate game these are the extreme ones, and some mixtures of them are others."""

    profiles: list[Profile]
    degenerate: bool  # Whether some strategy has more best responses than it has actions in play.


class _Vertices(NamedTuple):
    strategies: Floats
    unplayed: Flags  # By vertex and own action.
    best: Flags  # By vertex and the other player's action: whether that is a best response.

    @property
    def degenerate(self) -> Flags:
        return np.asarray(self.best.sum(axis=1) > (~self.unplayed).sum(axis=1))


def enumerate_equilibria(game: Bimatrix) -> Equilibria:
    flipped = game.shape[0] > game.shape[1]
    own, other = (game.scaled[1].T, game.scaled[0].T) if flipped else game.scaled
    count, replies = own.shape
    # Of the longer side, only the actions that are ever a best response can be in an equilibrium.
    _check_size(game, replies <= _MOST_REPLIES.get(max(count, 2), MOST_ACTIONS - count))
    short = _vertices(other)
    useful = short.best.any(axis=0)
    _check_size(game, count + useful.sum() <= MOST_ACTIONS)
    long = _vertices(own.T[useful])
    profiles = []
    for first, second in _pairs(short._replace(best=short.best[:, useful]), long):
        strategies = short.strategies[first], np.zeros(replies)
        strategies[1][useful] = long.strategies[second]
        profile = game.profile(*strategies[:: -1 if flipped else 1])
        if game.is_equilibrium(profile):
            profiles.append(profile)
    if not profiles:
        raise HedgerowError("the payoffs differ too much in size to list the equilibria")
    profiles.sort(key=lambda one: (np.count_nonzero(one.row), *-one.row.round(9), *-one.column))
    return Equilibria(profiles, bool(short.degenerate.any() or long.degenerate.any()))


def _check_size(game: Bimatrix, fits: object) -> None:
    if not fits:
        raise InputError(
            f"a {game.shape[0]:,} x {game.shape[1]:,} game is too large to list all its equilibria;"
            f" the limit is {MOST_ACTIONS} actions between the two players"
        )


def _vertices(replies: Floats) -> _Vertices:
    """The nonzero vertices of {x >= 0: x @ (1 + replies) <= 1}, for the other's payoffs."""
    count, payoffs = len(replies), 1 + replies
    strategies = np.ones((1, 1))
    if count > 1:
        from scipy.spatial import HalfspaceIntersection, QhullError

        normals = np.vstack([-np.eye(count), np.unique(payoffs.T, axis=0)])
        offsets = np.append(np.zeros(count), -np.ones(len(normals) - count))
        inside = np.full(count, 0.25 / count)
        halfspaces = np.column_stack([normals, offsets])
        try:
            points = HalfspaceIntersection(halfspaces, inside).intersections
        except QhullError:
            raise HedgerowError(
                "the game is too nearly degenerate to list its equilibria"
            ) from None
        points = points[points.sum(axis=1) > 0.25]
        strategies = np.where(points > _TIGHT, points, 0)
        strategies /= strategies.sum(axis=1, keepdims=True)
    earned = strategies @ replies
    unplayed, best = strategies == 0, earned >= earned.max(axis=1, keepdims=True) - _TIGHT
    _, firsts = np.unique(_keys(unplayed, best), return_index=True)
    return _Vertices(strategies[firsts], unplayed[firsts], best[firsts])


def _pairs(rows: _Vertices, columns: _Vertices) -> list[tuple[int, int]]:
    """The completely labelled pairs: every action is unplayed or a best response."""
    lacking = np.hstack([~rows.unplayed, ~rows.best])
    offered = np.hstack([columns.best, columns.unplayed])
    # Nondegenerate vertices pair only with their exact complements, which sorting finds.
    plain_rows, plain_columns = (
        np.flatnonzero(~rows.degenerate),
        np.flatnonzero(~columns.degenerate),
    )
    _, left, right = np.intersect1d(
        _keys(lacking[plain_rows]), _keys(offered[plain_columns]), return_indices=True
    )
    pairs = set(zip(plain_rows[left].tolist(), plain_columns[right].tolist(), strict=True))
    # For degenerate ones, intersect bitsets of the other player's vertices that have each label.
    for flipped, own, needs, has in [
        (False, rows, lacking, offered),
        (True, columns, ~offered, ~lacking),
    ]:
        holders = [int.from_bytes(np.packbits(one, bitorder="little"), "little") for one in has.T]
        for vertex in np.flatnonzero(own.degenerate).tolist():
            partners = (1 << len(has)) - 1
            for label in np.flatnonzero(needs[vertex]).tolist():
                partners &= holders[label]
            while partners:
                partner = partners.bit_length() - 1
                partners ^= 1 << partner
                pairs.add((partner, vertex) if flipped else (vertex, partner))
            if len(pairs) > _MOST_EQUILIBRIA:
                raise InputError(f"the game has more than {_MOST_EQUILIBRIA:,} extreme equilibria")
    return sorted(pairs)


def _keys(*labels: Flags) -> np.typing.NDArray[np.void]:
    packed = np.ascontiguousarray(np.packbits(np.hstack(labels), axis=1))
    return packed.view(f"V{packed.shape[1]}").ravel()
