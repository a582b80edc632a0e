"""Helpers for tests of stores: writers that retry, a proxy that loses replies, and a cluster."""

import asyncio
import contextlib
import itertools
import os
import re
import select
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor

from redis.crc import key_slot

from benchmarks.processes import Redis, free_port, wait_until
from cnpserve import Client, Session
from cnpserve.stores import open_store
from cnpserve.stores.base import Address, Head, Write
from support import ROOT, assert_same_answers, needs, points_for

AT, FIRST = Address("owner", "id"), b"first..."
HEAD = Head(b"config", FIRST, FIRST, b"{}", 0, 0)
DOCUMENTED_ACL = re.search(r"~cnp:.*", (ROOT / "docs/operations.md").read_text())[0].split()


def write(summary, token=FIRST, **others):
    return Write(os.urandom(12), b"content.", os.urandom(8), token, summary, 1, **others)


@contextlib.contextmanager
def opened(url):
    """A store whose methods block, for tests that act on processes between calls."""
    with asyncio.Runner() as runner:
        store = open_store(url)

        class Blocking:
            def __getattr__(self, name):
                return lambda *given, **named: runner.run(getattr(store, name)(*given, **named))

        try:
            yield Blocking()
        finally:
            runner.run(store.close())


def write_through(urls, fault, id="stream", writes=400, each=20, occasions=3):
    """Four writers fill a session while `fault` strikes. It must end as a clean run does."""
    x, y = points_for("curve", writes * each)
    clients = [Client(url, retries=60, timeout=10) for url in urls]
    clients[0].session(id=id)
    sessions, done = [client.open(id) for client in clients], []

    def send(index):
        part = slice(index * each, (index + 1) * each)
        done.append(sessions[index % len(urls)].observe(x[part], y[part]).revision)

    with ThreadPoolExecutor(4) as writers:
        sent = [writers.submit(send, index) for index in range(writes)]
        for occasion in range(occasions):
            wait_until(lambda n=occasion: len(done) >= 20 + n * writes // (occasions + 1))
            fault()
        for future in sent:
            future.result()
    clean = Session()
    clean.observe(x, y)
    assert sorted(done) == list(range(1, writes + 1))
    for session in sessions:
        found = session.predict(x[:20])
        assert found.count == len(x)
        assert_same_answers(clean.predict(x[:20]), found)


@contextlib.contextmanager
def lossy_proxy(port, loses):
    """Passes requests on to `port`, and hangs up in place of a reply if `loses(n, request)`.

    `port` may be a function, which is asked for each new connection.
    """
    replies = itertools.count()

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            address = ("127.0.0.1", port() if callable(port) else port)
            with contextlib.suppress(OSError), socket.create_connection(address) as far:
                asked = b""
                while True:
                    source = select.select([self.request, far], [], [])[0][0]
                    if not (data := source.recv(1 << 20)):
                        return
                    if source is not far:
                        far.sendall(asked := data)
                    elif loses(next(replies), asked):
                        return
                    else:
                        self.request.sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"redis://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


@contextlib.contextmanager
def redis_cluster(folder, *arguments):
    """Three primaries, with a third of the slots each."""
    needs("redis-server")
    with contextlib.ExitStack() as stack:
        nodes, buses = [], [free_port() for _ in range(3)]
        for index, bus in enumerate(buses):
            clustered = ["--cluster-enabled", "yes", "--cluster-port", bus]
            nodes.append(stack.enter_context(Redis(folder / str(index), *clustered, *arguments)))
            command = nodes[-1].client.execute_command
            command("CLUSTER", "ADDSLOTSRANGE", 16384 * index // 3, 16384 * (index + 1) // 3 - 1)
            command("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
            for other, its_bus in zip(nodes[:-1], buses, strict=False):
                command("CLUSTER", "MEET", "127.0.0.1", other.port, its_bus)
        wait_until(
            lambda: all(b"state:ok" in n.client.execute_command("CLUSTER", "INFO") for n in nodes)
        )
        yield nodes


def holder(nodes, key):
    """The node of a `redis_cluster` that was given this key's slot."""
    return nodes[key_slot(key.encode()) * 3 // 16384]
