"""Real Redis set-ups on loopback: a server, a cluster, a Sentinel set, a pair behind a proxy."""

import select
import signal
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from unittest.mock import patch

import pytest
import redis
from redis.crc import key_slot

from hedgerow_producer.transport.connection import connect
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

    @contextmanager
    def frozen(self):
        """It keeps its connections, and answers none."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def follow(self, primary):
        self.call("REPLICAOF", "127.0.0.1", primary.port)
        primary.wait_for_replicas(1)

    def wait_for_replicas(self, count):
        """Until that many confirm a new write, which they do a while after they connect."""
        both = self.client.pipeline(transaction=False)
        eventually(lambda: both.publish("", "").wait(count, 100).execute()[1] >= count)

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
    lines = ['save ""', "appendfsync always", "repl-diskless-sync-delay 0"]
    return [*lines, f"appendonly {'yes' if durable else 'no'}"]


class Cluster:
    def __init__(self, nodes):
        self.nodes = nodes
        self.url = "redis+cluster://" + ",".join(node.address for node in nodes)

    def owner(self, key):
        """The node that has this key's slot."""
        slot = key_slot(key.encode())
        living = next(node for node in self.nodes if node.process.poll() is None)
        for first, last, (_, port, *_), *_ in living.call("CLUSTER", "SLOTS"):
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


class ReplicatedCluster(Cluster):
    """The primary that has `key` has replicas, and the others have none."""

    def __init__(self, nodes, key):
        super().__init__(nodes)
        self._key = key
        self.servers = [self.primary(), *nodes[3:]]

    def primary(self):
        return self.owner(self._key)

    def wait_until_ready(self):
        """Until every node knows that each replica could take over."""
        super().wait_until_ready()
        for node in self.nodes:
            eventually(
                lambda node=node: (
                    str(node.call("CLUSTER", "SHARDS")).count("online") == 5
                    and node.call("CLUSTER", "NODES").count(b"slave") == 2
                )
            )

    def hand_over(self):
        old = self.primary()
        next(each for each in self.servers if each is not old).call("CLUSTER", "FAILOVER")
        eventually(lambda: self.primary() is not old)


@contextmanager
def replicated_cluster(program, folder, key):
    lines = ["cluster-node-timeout 2000", "repl-ping-replica-period 1"]
    lines.append("cluster-migration-barrier 9")  # Or a replica may leave for a primary with none.
    with cluster(program, folder, lines=lines) as plain, ExitStack() as stack:
        primary, replicas = plain.owner(key), []
        name, its_bus = primary.call("CLUSTER", "MYID"), primary.client.config_get("cluster-port")
        for number in range(2):
            port, bus = free_ports(2)
            own = ["cluster-enabled yes", f"cluster-port {bus}", *storage(False), *lines]
            node = stack.enter_context(Server(program, folder / f"replica{number}", port, own))
            node.call("CLUSTER", "MEET", "127.0.0.1", primary.port, *its_bus.values())
            eventually(lambda node=node: name in node.call("CLUSTER", "NODES"))
            node.call("CLUSTER", "REPLICATE", name)
            replicas.append(node)
        made = ReplicatedCluster([*plain.nodes, *replicas], key)
        made.wait_until_ready()
        yield made


class SentinelSet:
    SERVICE = "hedgerow"

    def __init__(self, servers, sentinel):
        self.servers, self.sentinel = servers, sentinel
        self.url = f"redis+sentinel://{sentinel.address}/{self.SERVICE}"

    def primary(self):
        port = int(self.sentinel.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.SERVICE)[1])
        return next(server for server in self.servers if server.port == port)

    def replicas(self):
        primary = self.primary()
        return [server for server in self.servers if server is not primary]

    def wait_until_ready(self):
        """Until the replicas are in step, and the sentinel knows that they could take over."""

        def states():
            known = self.sentinel.client.sentinel_slaves(self.SERVICE)
            return [(each["flags"], each["master-link-status"]) for each in known]

        eventually(lambda: states() == [("slave", "ok")] * len(self.replicas()))
        self.primary().wait_for_replicas(len(self.replicas()))

    def hand_over(self):
        """The old primary goes on taking writes for two seconds."""
        old = self.primary()
        self.sentinel.call("SENTINEL", "FAILOVER", self.SERVICE)
        eventually(lambda: self.primary() is not old)


@contextmanager
def sentinel_set(program, folder, *, replicas=1):
    """A primary, its replicas and one sentinel, which looks about more often than by default."""
    (watcher, *ports), name = free_ports(2 + replicas), SentinelSet.SERVICE
    watching = [
        f"sentinel monitor {name} 127.0.0.1 {ports[0]} 1",
        f"sentinel down-after-milliseconds {name} 2000",
        f"sentinel failover-timeout {name} 5000",
    ]
    with ExitStack() as stack:
        servers = []
        for number, port in enumerate(ports):
            lines = storage(False) + [f"replicaof 127.0.0.1 {ports[0]}"] * bool(number)
            servers.append(stack.enter_context(Server(program, folder / str(number), port, lines)))
        with Server(program, folder / "sentinel", watcher, watching, sentinel=True) as sentinel:
            sentinel.call("SENTINEL", "DEBUG", "INFO-PERIOD", 200, "PUBLISH-PERIOD", 500)
            made = SentinelSet(servers, sentinel)
            made.wait_until_ready()
            yield made


def kill_primary(servers):
    """Returns the dead server, once a replica of this Sentinel set or cluster has taken over."""
    old = servers.primary()
    old.call("ACL", "SETUSER", "default", "-psync", "-sync")
    old.call("CLIENT", "KILL", "TYPE", "replica")
    time.sleep(0.2)  # It dies with writes that no replica has.
    old.kill()
    eventually(lambda: servers.primary() is not old)
    return old


class OneAddress(socketserver.ThreadingTCPServer):
    """A primary and a replica behind a proxy. As with a DNS name, old connections stay put."""

    daemon_threads, request_queue_size = True, 100

    def __init__(self, primary, replica):
        super().__init__(("127.0.0.1", 0), None)
        self.primary, self.replica = primary, replica
        self.url = f"redis://127.0.0.1:{self.server_address[1]}"

    def finish_request(self, client, _address):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.primary.port)) as far:
            other = {client: far, far: client}
            for each in other:
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (ready := select.select(other, [], [])[0][0]).recv(2**16):
                other[ready].sendall(data)

    def detach(self):
        """What the primary takes from now on is lost in the failover."""
        self.primary.wait_for_replicas(1)
        self.replica.call("REPLICAOF", "NO", "ONE")

    def switch(self):
        self.primary, self.replica = self.replica, self.primary

    def demote(self):
        """The old primary then serves stale reads, and never catches up."""
        self.replica.call("REPLICAOF", "127.0.0.1", *free_ports(1))

    def fail_over(self):
        self.switch()
        self.demote()


@contextmanager
def one_address(program, folder):
    ports = free_ports(2)
    with (
        Server(program, folder / "first", ports[0], storage(False)) as first,
        Server(program, folder / "second", ports[1], storage(False)) as second,
        OneAddress(first, second) as proxy,
    ):
        second.follow(first)
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


def assert_a_write_is_not_resent(url):
    """redis-py's default is to send it again when its reply is lost."""
    client, parse = connect(url), redis.Redis.parse_response

    def lossy(server, connection, command, **options):
        reply = parse(server, connection, command, **options)
        if command == "INCRBY":
            raise redis.ConnectionError
        return reply

    with patch.object(redis.Redis, "parse_response", lossy), pytest.raises(redis.ConnectionError):
        client.incr("counter")
    assert client.getdel("counter") == b"1"
