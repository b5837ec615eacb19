"""Connections that leave a server once it is no longer the primary.

A name or a proxy leads only new connections to the new primary, so when one connection learns of
a failover, all the process's others must be made again.
"""

from functools import cache
from inspect import iscoroutinefunction
from typing import Any

import redis

# What a server says once it has been demoted, or is cut off from its replicas.
_DEMOTED = ("UNBLOCKED", "NOREPLICAS", "Transaction discarded because of: READONLY")


class Generation:
    """Shared by the connections to one address. One made under an earlier number is stale."""

    number = 0
    is_astray = False  # Whether the address has lately led to a server that takes no writes.


def reconnecting(kind: Any, address: object) -> dict[str, Any]:
    """The options of a pool whose connections are of this class of redis-py's."""
    return {"connection_class": _subclass(kind), "generation": _generation_of(address)}


def reconnect(server: Any) -> None:
    """Have each connection made again, before it is next taken from its pool."""
    _generation_in(server).number += 1


def note_write(server: Any) -> None:
    """The address leads to a primary. Connections made before it did may only ever read."""
    if (generation := _generation_in(server)).is_astray:
        generation.is_astray = False
        generation.number += 1


def _generation_in(server: Any) -> Any:
    return server.connection_pool.connection_kwargs.get("generation") or Generation()


@cache
def _generation_of(_address: object) -> Generation:
    return Generation()


@cache
def _subclass(kind: Any) -> type:
    mixin = _Async if iscoroutinefunction(kind.connect) else _Blocking
    return type(kind.__name__, (mixin, kind), {})


class _Reconnecting:
    def __init__(self, generation: Generation, **options: Any) -> None:
        super().__init__(**options)
        self._generation, self._made_in = generation, generation.number

    @property
    def is_stale(self) -> bool:
        return self._made_in != self._generation.number

    def _renew(self) -> bool:
        """Returns whether it was stale."""
        before, self._made_in = self._made_in, self._generation.number
        return before != self._made_in

    def _note(self, error: redis.ResponseError) -> None:
        """Raises an outage, which every caller retries, if the error tells of a failover."""
        kinds = redis.ReadOnlyError | redis.exceptions.MasterDownError
        if isinstance(error, kinds) or str(error).startswith(_DEMOTED):
            self._generation.number += 1
            self._generation.is_astray = True
            raise redis.ConnectionError(f"it takes no writes: {error}") from error


_Base: Any = _Reconnecting  # The rest of a connection's methods come from redis-py's class.


class _Blocking(_Base):  # type: ignore[misc]
    def connect(self) -> None:
        if self._renew():
            self.disconnect()
        super().connect()

    def read_response(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().read_response(*arguments, **options)
        except redis.ResponseError as error:
            self._note(error)
            raise


class _Async(_Base):  # type: ignore[misc]
    async def connect(self) -> None:
        if self._renew():
            await self.disconnect(nowait=True)
        await super().connect()

    async def read_response(self, *arguments: Any, **options: Any) -> Any:
        try:
            return await super().read_response(*arguments, **options)
        except redis.ResponseError as error:
            self._note(error)
            raise
