"""The switching oracle: the best sequence of experts with at most so many switches for each key.

A key is a series and horizon, and its rounds are consecutive. Losses are by round and expert, with
NaN for a sleeping expert, who cannot be chosen.
"""

import math

import numpy as np

from hedgerow.jit import entry
from hedgerow.schema.arrays import Flags, Floats, Ints


def forced_switches(losses: Floats, keys: Ints) -> int:
    """The fewest switches that get every key past its experts' absences."""
    return int(_forced_by_round(losses, keys).max())


def best_switching(losses: Floats, keys: Ints, switches: int) -> float:
    """The sequence's summed loss, which is infinite if absences force more switches."""
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    lengths = np.diff(starts, append=len(keys))
    if switches >= lengths.max() - 1:
        return float(np.nanmin(losses, axis=1).sum())
    fewest = _forced_by_round(losses, keys)
    if switches < fewest.max():
        return math.inf
    # A sequence must keep enough switches for the absences to come. Only a narrow band of counts
    # is then possible at each round, however many switches there are in all.
    to_come = (np.repeat(fewest[starts + lengths - 1], lengths) - fewest - 1).clip(0)
    most = np.minimum(switches - to_come, np.arange(len(keys)) - np.repeat(starts, lengths))
    least = np.empty((switches + 1, losses.shape[1]))
    return _best(np.ascontiguousarray(losses), keys, fewest, most, least)


def _forced_by_round(losses: Floats, keys: Ints) -> Ints:
    """The fewest switches that reach each round from the start of its key."""
    fewest = np.empty(len(keys), np.int64)
    _forced(np.ascontiguousarray(losses), keys, np.empty(losses.shape[1], np.bool_), fewest)
    return fewest


@entry
def _forced(losses: Floats, keys: Ints, unbroken: Flags, fewest: Ints) -> None:
    """Stays with whoever has been awake since the last switch, for as long as anyone has."""
    switches = 0
    for row in range(len(losses)):
        anyone = False
        for expert in range(len(unbroken)):
            unbroken[expert] = unbroken[expert] and not math.isnan(losses[row, expert])
            anyone = anyone or unbroken[expert]
        begins = row == 0 or keys[row] != keys[row - 1]
        if begins or not anyone:
            switches = 0 if begins else switches + 1
            for expert in range(len(unbroken)):
                unbroken[expert] = not math.isnan(losses[row, expert])
        fewest[row] = switches


@entry
def _best(losses: Floats, keys: Ints, fewest: Ints, most: Ints, least: Floats) -> float:
    """least[m, k] is the least loss so far with m switches, ending on expert k."""
    total = key_loss = 0.0
    for row in range(len(losses)):
        begins = row == 0 or keys[row] != keys[row - 1]
        if begins:
            total += key_loss
        if begins or most[row] > most[row - 1]:
            for expert in range(least.shape[1]):
                least[most[row], expert] = 0.0 if begins else math.inf
        key_loss = by_switching = math.inf  # The least before this round, with one switch fewer.
        for switches in range(0 if begins else fewest[row - 1], most[row] + 1):
            before = math.inf
            for expert in range(least.shape[1]):
                by_staying, loss = least[switches, expert], losses[row, expert]
                now = math.inf if math.isnan(loss) else loss + min(by_staying, by_switching)
                least[switches, expert] = now
                before, key_loss = min(before, by_staying), min(key_loss, now)
            by_switching = before
    return total + key_loss
