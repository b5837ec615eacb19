"""Real Redis set-ups on loopback: a server, a three-node cluster, and a Sentinel set."""

import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import redis
from redis.crc import key_slot

from support.helpers import eventually

SLOTS = 16384


def free_ports(count):
    with ExitStack() as stack:
        taken = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in taken]


class Server:
    """It can be killed and started again, on the same port and files."""

    def __init__(self, program, folder, port, lines=(), *, sentinel=False, **client_options):
        folder.mkdir(parents=True)
        self.port, self.address = port, f"127.0.0.1:{port}"
        self.client = redis.Redis.from_url(
            f"redis://{self.address}", protocol=2, socket_timeout=30, **client_options
        )
        base = ["bind 127.0.0.1", f"port {port}", f'dir "{folder}"', "logfile log"]
        (folder / "conf").write_text("\n".join([*base, *lines, ""]))
        self._command = [program, folder / "conf", *["--sentinel"] * sentinel]
        self.process = None

    def start(self):
        self.process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL)
        eventually(self._answers)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def call(self, *words):
        return self.client.execute_command(*words)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_exception):
        self.client.close()
        self.kill()

    def _answers(self):
        assert self.process.poll() is None, f"{self._command} did not start"
        with suppress(redis.ConnectionError):
            return self.client.ping()


def storage(durable):
    return ['save ""', f"appendonly {'yes' if durable else 'no'}", "appendfsync always"]


class Cluster:
    def __init__(self, nodes):
        self.nodes = nodes
        self.url = "redis+cluster://" + ",".join(node.address for node in nodes)

    def owner(self, key):
        """The node that has this key's slot."""
        slot = key_slot(key.encode())
        for first, last, (_, port, *_), *_ in self.nodes[0].call("CLUSTER", "SLOTS"):
            if first <= slot <= last:
                return next(node for node in self.nodes if node.port == port)
        raise LookupError(slot)

    def move_slot(self, key, target=None, *, pause=0.0):
        """Move the key's slot as redis-cli does, but a key at a time. Returns its new node."""
        slot, source = key_slot(key.encode()), self.owner(key)
        target = target or self.nodes[(self.nodes.index(source) + 1) % len(self.nodes)]
        if target is source:
            return target
        source_id, target_id = (node.call("CLUSTER", "MYID") for node in (source, target))
        target.call("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
        source.call("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
        while keys := source.call("CLUSTER", "GETKEYSINSLOT", slot, 1):
            source.call("MIGRATE", "127.0.0.1", target.port, keys[0], 0, 30_000)
            time.sleep(pause)
        for node in dict.fromkeys([target, source, *self.nodes]):
            node.call("CLUSTER", "SETSLOT", slot, "NODE", target_id)
        return target

    def wait_until_ready(self):
        for node in self.nodes:
            eventually(lambda node=node: b"cluster_state:ok" in node.call("CLUSTER", "INFO"))


@contextmanager
def cluster(program, folder, *, durable=False, lines=()):
    """Three primaries with no replicas. While one is down, the others go on serving."""
    ports = free_ports(6)
    shared = ["cluster-enabled yes", "cluster-require-full-coverage no", *storage(durable), *lines]
    with ExitStack() as stack:
        nodes = []
        for number, (port, bus) in enumerate(zip(ports[:3], ports[3:], strict=True)):
            node = Server(program, folder / f"node{number}", port, [*shared, f"cluster-port {bus}"])
            nodes.append(stack.enter_context(node))
            first, stop = number * SLOTS // 3, (number + 1) * SLOTS // 3
            node.call("CLUSTER", "ADDSLOTSRANGE", first, stop - 1)
            node.call("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
            for earlier in range(number):
                node.call("CLUSTER", "MEET", "127.0.0.1", ports[earlier], ports[3 + earlier])
        made = Cluster(nodes)
        made.wait_until_ready()
        for node in nodes:
            eventually(lambda node=node: len(node.call("CLUSTER", "SLOTS")) == len(nodes))
        yield made


class SentinelSet:
    SERVICE = "hedgerow"

    def __init__(self, servers, sentinel):
        self.servers, self.sentinel = servers, sentinel
        self.url = f"redis+sentinel://{sentinel.address}/{self.SERVICE}"

    def primary(self):
        port = int(self.sentinel.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.SERVICE)[1])
        return next(server for server in self.servers if server.port == port)

    def replica(self):
        return next(server for server in self.servers if server is not self.primary())

    def wait_until_ready(self):
        """Until the replica is in step, and the sentinel knows that it could take over."""

        def ready():
            known = self.sentinel.client.sentinel_slaves(self.SERVICE)
            return any(e["flags"] == "slave" and e["master-link-status"] == "ok" for e in known)

        eventually(ready)

    def fail_over(self):
        """Kill the primary, and wait for the replica to take over. Returns the dead server."""
        old = self.primary()
        old.kill()
        eventually(lambda: self.primary() is not old)
        return old


@contextmanager
def sentinel_set(program, folder, *, durable=False):
    """A primary, a replica and one sentinel."""
    ports, name = free_ports(3), SentinelSet.SERVICE
    lines = [*storage(durable), "repl-diskless-sync-delay 0"]
    following = [*lines, f"replicaof 127.0.0.1 {ports[0]}"]
    watching = [
        f"sentinel monitor {name} 127.0.0.1 {ports[0]} 1",
        f"sentinel down-after-milliseconds {name} 700",
        f"sentinel failover-timeout {name} 3000",
    ]
    with (
        Server(program, folder / "first", ports[0], lines) as first,
        Server(program, folder / "second", ports[1], following) as second,
    ):
        eventually(lambda: second.client.info("replication")["master_link_status"] == "up")
        with Server(program, folder / "sentinel", ports[2], watching, sentinel=True) as sentinel:
            made = SentinelSet([first, second], sentinel)
            made.wait_until_ready()
            yield made
