"""Real servers on loopback, for the benchmarks and the tests."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

import httpx
import psutil
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def wait_until(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(httpx.TransportError, redis.ConnectionError):
            if condition():
                return
        time.sleep(0.02)
    raise TimeoutError(f"{condition} did not come true in {seconds} s.")


class Process:
    """A command in a process group of its own, which can be killed and started again."""

    def __init__(self, command: Sequence[object], folder: Path, **variables: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.command, self.folder, self.log = list(map(str, command)), folder, folder / "log"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("CNP_")}
        self.variables = inherited | variables

    def is_ready(self) -> bool:
        return True

    def start(self) -> Self:
        with self.log.open("ab") as log:
            self.running = subprocess.Popen(
                self.command,
                cwd=self.folder,
                env=self.variables,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            wait_until(lambda: self.running.poll() is not None or self.is_ready(), 120)
        except TimeoutError:
            self.kill()
        if self.running.poll() is not None:
            raise RuntimeError(f"{self.command[0]} did not start:\n{self.log.read_text()[-3000:]}")
        return self

    def family(self) -> list[psutil.Process]:
        parent = psutil.Process(self.running.pid)
        return [parent, *parent.children(recursive=True)]

    def kill(self) -> None:
        # BentoML's workers leave the group.
        children = [] if self.running.poll() is not None else self.family()[1:]
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.running.pid, signal.SIGKILL)
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
        self.running.wait()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.kill()


class Redis(Process):
    def __init__(self, folder: Path, *arguments: object) -> None:
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis("127.0.0.1", self.port, protocol=2, retry=Retry(NoBackoff(), 0))
        fixed = ["redis-server", "--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        super().__init__([*fixed, *arguments], folder)

    def is_ready(self) -> bool:
        try:
            return bool(self.client.ping())
        except redis.AuthenticationError:
            return True


class Sentinel(Redis):
    """Watches `primary` under `name`, and alone decides to fail it over."""

    def __init__(self, folder: Path, name: str, primary: Redis, password: str) -> None:
        super().__init__(folder)
        self.client = redis.Redis("127.0.0.1", self.port, password=password, protocol=2)
        (folder / "sentinel.conf").write_text(
            f"sentinel monitor {name} 127.0.0.1 {primary.port} 1\n"
            f"sentinel down-after-milliseconds {name} 2000\n"
        )
        self.command = ["redis-server", "sentinel.conf", "--sentinel", "--bind", "127.0.0.1"]
        self.command += ["--port", str(self.port), "--requirepass", password]


class Web(Process):
    def __init__(
        self, command: Sequence[object], folder: Path, port: int, probe: str, **variables: str
    ) -> None:
        super().__init__(command, folder, **variables)
        self.url, self.probe = f"http://127.0.0.1:{port}", probe
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)

    def is_ready(self) -> bool:
        return self.http.get(self.probe).is_success


class Service(Web):
    def __init__(self, folder: Path, store: str = "", **settings: object) -> None:
        """Without a `store`, it keeps a SQLite file in its folder."""
        port = free_port()
        given = settings | {"store": store or f"sqlite:///{folder}/sessions.db"}
        variables = {f"CNP_{name.upper()}": str(value) for name, value in given.items()}
        command = [sys.executable, "-m", "cnpserve", "serve", "--port", port]
        super().__init__(command, folder, port, "/healthz", **variables)
