"""Learns which streams of one server have changed, through Redis's client tracking.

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


class KeyTracker:
    """Calls `notify` from its own thread with the keys that changed, or None once it has broken."""

    def __init__(self, server: Client, notify: Callable[[list[bytes] | None], None]) -> None:
        self._server, self._notify = server, notify
        self._is_closed = False
        self._connections: list[Any] = []
        try:
            for _ in range(2):
                self._connections.append(server.connection_pool.get_connection())
            self._listening, self._reading = self._connections
            listener = _call(self._listening, "CLIENT", "ID")
            _call(self._reading, "CLIENT", "TRACKING", "ON", "REDIRECT", listener)
            _call(self._listening, "SUBSCRIBE", "__redis__:invalidate")
        except BaseException:
            self._disconnect()
            raise
        self._in_use = threading.Lock()
        threading.Thread(target=self._listen, name="hedgerow-key-tracker", daemon=True).start()

    @property
    def is_broken(self) -> bool:
        return self._is_closed or self._reading.is_stale

    def read(self, commands: Sequence[tuple[Any, ...]]) -> list[Any]:
        """As redis-py's `execute(raise_on_error=False)`. The keys read are then tracked."""
        with self._in_use:
            if self.is_broken:
                raise redis.ConnectionError("the connection was lost")
            try:
                self._reading.send_packed_command(self._reading.pack_commands(commands))
                replies = []
                for name, *_ in commands:
                    try:
                        replies.append(self._server.parse_response(self._reading, name))
                    except redis.ResponseError as error:  # The other replies must still be read.
                        replies.append(error)
                return replies
            except BaseException:
                self.close()  # A new connection would not be tracked.
                raise

    def close(self) -> None:
        """The thread lets go of the connections at its next message or ping."""
        self._is_closed = True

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
                        self._notify(keys)
                elif pinged:
                    break
                else:
                    self._listening.send_command("PING", check_health=False)
                    self.read([("PING",)])
                    pinged = True
        self.close()
        self._notify(None)
        with self._in_use:
            self._disconnect()

    def _disconnect(self) -> None:
        for connection in self._connections:
            connection.disconnect()
            self._server.connection_pool.release(connection)


def _call(connection: Any, *command: object) -> Any:
    connection.send_command(*command)
    return connection.read_response()
