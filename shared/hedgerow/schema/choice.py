"""The answer to `Mixture.choose`."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec


class Choice(msgspec.Struct, frozen=True, gc=False, eq=False):
    """The `action` that was drawn, and the `probabilities` that it was drawn with.

    It also serves as that pair. The dict is made only when asked for, since it costs as much as
    the choice does.
    """

    action: str
    _actions: Sequence[str]
    _chances: bytes  # A float for each, or NaN if it was not on offer.

    @property
    def probabilities(self) -> dict[str, float]:
        listed = zip(self._actions, memoryview(self._chances).cast("d").tolist(), strict=True)
        return {action: chance for action, chance in listed if chance == chance}

    def __iter__(self) -> Iterator[Any]:
        return iter((self.action, self.probabilities))

    def __getitem__(self, index: int) -> Any:
        return (*self,)[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Choice | tuple) and (*self,) == (*other,)

    def __repr__(self) -> str:
        return f"Choice(action={self.action!r}, probabilities={self.probabilities!r})"
