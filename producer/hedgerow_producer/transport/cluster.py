"""A client for Redis Cluster that behaves like one for a single server.

redis-py's own bars EVALSHA and WAIT from pipelines, resends a write whose reply was lost, and
connects as it is made. This one sends each command through a plain client of the node that has
its key, and resends only what Redis has said that it did not run.
"""

import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, Self, TypeAlias

import redis
from redis.commands import CoreCommands
from redis.crc import key_slot
from redis.exceptions import AskError, ClusterDownError, MovedError, TryAgainError

from hedgerow_producer.transport.keys import WORKERS
from hedgerow_producer.transport.sync import pause, reply, run
from hedgerow_producer.transport.urls import Node

Command: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]
_Commands: Any = CoreCommands  # A method for each command, all built on `execute_command`.

_MOVING_TIMEOUT_SECONDS = 2.0
_MOVING_PAUSE_SECONDS = 0.01
_KEYLESS = {"PING", "TIME", "INFO", "CONFIG GET"}
_NOT_RUN = (AskError, TryAgainError)  # MOVED is a kind of ASK.
_NODE_FAULTS = (redis.ConnectionError, redis.TimeoutError, ClusterDownError)


class Cluster(_Commands):  # type: ignore[misc]
    """A command with no key goes to the node that lists the workers, so all share one clock."""

    def __init__(self, seeds: Sequence[Node], open_node: Callable[[Node], Any]) -> None:
        self._open_node = open_node
        self._seeds = seeds
        self._clients: dict[Node, Any] = {}
        self._ranges: list[tuple[int, int, Node]] = []
        self._stale = True
        self._failed_at: dict[Node, float] = {}

    def execute_command(self, *arguments: Any, **options: Any) -> Any:
        if arguments[0].startswith("SCRIPT"):
            return self.finish(self._on_every_primary((arguments, options)))
        return self.finish(self._one((arguments, options)))

    def pipeline(self, transaction: bool = True, shard_hint: str | None = None) -> "Pipeline":
        """A transaction, or a pipeline with a key as its hint, goes whole over one connection."""
        return Pipeline(self, transaction, shard_hint)

    def finish(self, steps: Any) -> Any:
        """Run a coroutine to its result. `AsyncCluster` returns it to be awaited."""
        return run(steps)

    def close(self) -> None:
        for client in list(self._clients.values()):
            client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    async def primaries(self) -> list[Any]:
        await self._refresh()
        return [self._client(node) for node in sorted({node for *_, node in self._ranges})]

    async def client_for(self, key: str | bytes) -> Any:
        """The plain client of the node that has this key."""
        await self._refresh()
        return self._client(self._node(key))

    async def on_node(self, key: str | bytes, send: Callable[[Any], Awaitable[Any]]) -> Any:
        """Use the key's node. While its slot moves, its keys are on two nodes, so this waits."""
        give_up = time.monotonic() + _MOVING_TIMEOUT_SECONDS
        while True:
            await self._refresh()
            node = self._node(key)
            try:
                return await send(self._client(node))
            except redis.RedisError as error:
                self._note_reply(node, error)
                if not isinstance(error, _NOT_RUN) or time.monotonic() > give_up:
                    raise as_outage(error) from None
            await pause(self, _MOVING_PAUSE_SECONDS)

    async def across_nodes(self, commands: Sequence[Command]) -> list[Any]:
        """As redis-py's `execute(raise_on_error=False)`, with no wait for an unavailable slot."""
        replies: list[Any] = [None] * len(commands)
        left: Sequence[int] = range(len(commands))
        for _ in range(2):  # Again for those that have moved.
            await self._refresh()
            by_node = defaultdict(list)
            for place in left:
                try:
                    by_node[self._node(_key(commands[place][0]))].append(place)
                except ClusterDownError as error:
                    replies[place] = error
            for node, places in by_node.items():
                line = _queued(self._client(node).pipeline(False), [commands[p] for p in places])
                try:
                    answers = await reply(line.execute(raise_on_error=False))
                except _NODE_FAULTS as error:
                    answers = [error] * len(places)
                for place, answer in zip(places, answers, strict=True):
                    replies[place] = answer
                    self._note_reply(node, answer)
            if not (left := [place for place in left if isinstance(replies[place], MovedError)]):
                break
        return [as_outage(each) if isinstance(each, Exception) else each for each in replies]

    async def _one(self, command: Command) -> Any:
        arguments, options = command
        return await self.on_node(
            _key(arguments), lambda node: reply(node.execute_command(*arguments, **options))
        )

    async def _on_every_primary(self, command: Command) -> Any:
        answer = None
        for client in await self.primaries():
            with suppress(*_NODE_FAULTS):  # Whoever needs that node will hear of it.
                answer = await reply(client.execute_command(*command[0], **command[1]))
        return answer

    def note_error(self, client: Any, error: Exception) -> None:
        """Take account of an error from a command sent straight to a `client_for`."""
        node = next(node for node, each in self._clients.copy().items() if each is client)
        self._note_reply(node, error)

    def _note_reply(self, node: Node, answer: object) -> None:
        """After a redirection or a node's failure, the map of slots must be read again."""
        if isinstance(answer, (MovedError, *_NODE_FAULTS)):
            self._stale = True
            if isinstance(answer, _NODE_FAULTS):
                self._failed_at[node] = time.monotonic()

    def _client(self, node: Node) -> Any:
        return self._clients.get(node) or self._clients.setdefault(node, self._open_node(node))

    def _node(self, key: str | bytes) -> Node:
        slot, ranges = key_slot(key.encode() if isinstance(key, str) else key), self._ranges
        place = bisect_right(ranges, slot, key=lambda each: each[0]) - 1
        if place < 0 or slot > ranges[place][1]:
            self._stale = True
            raise ClusterDownError(f"no node of the cluster serves slot {slot}")
        return ranges[place][2]

    async def _refresh(self) -> None:
        """Ask which node has which slots, if the map is stale."""
        if not self._stale:
            return
        known = dict.fromkeys([*(node for *_, node in self._ranges), *self._seeds])
        for node in sorted(known, key=lambda node: self._failed_at.get(node, 0)):
            try:
                found = await reply(self._client(node).execute_command("CLUSTER", "SLOTS"))
            except _NODE_FAULTS as error:
                self._failed_at[node], failure = time.monotonic(), error
                continue
            # A node with no address of its own is at the one that we used.
            self._ranges = sorted(
                (first, last, (host.decode() if host else node[0], port))
                for first, last, (host, port, *_), *_ in found
            )
            self._stale = False
            return
        raise failure


class AsyncCluster(Cluster):
    """The same over asyncio clients."""

    def finish(self, steps: Any) -> Any:
        return steps

    async def aclose(self) -> None:
        for client in list(self._clients.values()):
            await client.aclose()


class Pipeline(_Commands):  # type: ignore[misc]
    def __init__(self, cluster: Cluster, transaction: bool, hint: str | None) -> None:
        self._cluster, self._transaction, self._hint = cluster, transaction, hint
        self._commands: list[Command] = []

    def execute_command(self, *arguments: Any, **options: Any) -> Self:
        self._commands.append((arguments, options))
        return self

    def execute(self, raise_on_error: bool = True) -> Any:
        commands, self._commands = self._commands, []
        return self._cluster.finish(self._execute(commands, raise_on_error))

    async def _execute(self, commands: list[Command], raise_on_error: bool) -> list[Any]:
        async def whole(node: Any) -> list[Any]:
            line = _queued(node.pipeline(self._transaction), commands)
            return _raising(await reply(line.execute(False)), *_NOT_RUN, ClusterDownError)

        if commands and (self._transaction or self._hint):
            replies = await self._cluster.on_node(self._hint or _key(commands[0][0]), whole)
        else:
            replies = await self._cluster.across_nodes(commands)
        return _raising(replies, Exception) if raise_on_error else list(replies)


def _queued(pipeline: Any, commands: Sequence[Command]) -> Any:
    for arguments, options in commands:
        pipeline.execute_command(*arguments, **options)
    return pipeline


def _raising(replies: list[Any], *kinds: type[Exception]) -> list[Any]:
    for each in replies:
        if isinstance(each, kinds):
            raise each
    return replies


def _key(arguments: tuple[Any, ...]) -> Any:
    if arguments[0] in _KEYLESS:
        return WORKERS
    if arguments[0] in ("EVAL", "EVALSHA"):
        return arguments[3]
    return arguments[arguments.index(b"STREAMS") + 1 if arguments[0] == "XREAD" else 1]


def as_outage(error: Exception) -> Exception:
    """Translates the errors of a slot on the move into the one that callers retry."""
    if isinstance(error, _NOT_RUN):
        return redis.ConnectionError("a slot is moving between nodes of the cluster")
    return error
