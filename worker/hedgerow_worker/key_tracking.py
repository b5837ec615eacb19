"""Hears which streams of one server have changed, through Redis's client tracking.

One XREAD cannot wait on several slots of a cluster, and on any server it costs time for each stream
that it names. With tracking, reading a stream asks for one message when it next changes, whoever
changes it, so a quiet task costs nothing.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import redis

from hedgerow_producer.transport.connection import Client

_PING_SECONDS = 2.0


class Bell:
    """Calls `ring` from its own thread with the keys that changed, or None once it has broken."""

    def __init__(self, server: Client, ring: Callable[[list[bytes] | None], None]) -> None:
        self._server, self._ring = server, ring
        self.is_broken = False
        self._connections: list[Any] = []
        try:
            for _ in range(2):
                self._connections.append(server.connection_pool.get_connection())
            self._listening, self._reading = self._connections
            listener = _ask(self._listening, "CLIENT", "ID")
            _ask(self._reading, "CLIENT", "TRACKING", "ON", "REDIRECT", listener)
            _ask(self._listening, "SUBSCRIBE", "__redis__:invalidate")
        except BaseException:
            self._disconnect()
            raise
        self._in_use = threading.Lock()
        threading.Thread(target=self._listen, name="hedgerow-bell", daemon=True).start()

    def read(self, commands: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Each command's reply or refusal. The keys that they read are then tracked."""
        with self._in_use:
            if self.is_broken:
                raise redis.ConnectionError("the connection was lost")
            try:
                self._reading.send_packed_command(self._reading.pack_commands(commands))
                return [self._reply(command[0]) for command in commands]
            except BaseException:
                self.close()  # A new connection would not be tracked.
                raise

    def close(self) -> None:
        """The thread lets go of the connections at its next message or ping."""
        self.is_broken = True

    def _reply(self, name: str) -> Any:
        try:
            return self._server.parse_response(self._reading, name)
        except redis.ResponseError as error:
            return error

    def _listen(self) -> None:
        pinged = False
        # Closing the client closes these connections too, which can raise nearly anything.
        with suppress(Exception):
            while not self.is_broken:
                if self._listening.can_read(_PING_SECONDS):
                    kind, *_, keys = self._listening.read_response()
                    pinged = False
                    if kind == b"message":
                        if keys is None:  # The server was flushed.
                            break
                        self._ring(keys)
                elif pinged:
                    break
                else:
                    self._listening.send_command("PING")
                    self.read([("PING",)])
                    pinged = True
        self.close()
        self._ring(None)
        with self._in_use:
            self._disconnect()

    def _disconnect(self) -> None:
        for connection in self._connections:
            connection.disconnect()
            self._server.connection_pool.release(connection)


def _ask(connection: Any, *command: object) -> Any:
    connection.send_command(*command)
    return connection.read_response()
