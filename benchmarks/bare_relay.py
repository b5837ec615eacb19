"""The yardstick for latency: a reply to each entry, with nothing learnt."""

import sys

from hedgerow_producer.transport.connection import connect

REPLY = "return redis.call('XADD', KEYS[1], '*', 'json', ARGV[1])"


def round_trip(client, payload, after):
    """Returns the reply's id."""
    client.xadd("in", {"json": payload})
    return client.xread({"out": after}, block=60_000)[0][1][-1][0]


def relay(client):
    reply, position = client.register_script(REPLY), "0-0"
    while True:
        for _, entries in client.xread({"in": position}, block=1000):
            position = entries[-1][0]
            for _, fields in entries:
                reply(["out"], [fields[b"json"]])


if __name__ == "__main__":
    relay(connect(sys.argv[1]))
