"""Starts `tandem serve` on a free port of loopback, and talks to it with the standard library."""

import http.client
import json
import re
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

Json = Any


@dataclass
class Event:
    name: str | None
    data: Json  # the text "[DONE]" for that marker, and None for a comment


class Reply:
    """A response whose header has arrived. Closing it before its end is a disconnect."""

    def __init__(self, connection: http.client.HTTPConnection) -> None:
        self._connection = connection
        self._response = connection.getresponse()
        self.status = self._response.status
        self.headers = self._response.headers

    def __enter__(self) -> "Reply":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._response.close()
        self._connection.close()

    def text(self) -> str:
        with self:
            return self._response.read().decode()

    def json(self) -> Json:
        return json.loads(self.text())

    def events(self) -> Iterator[Event]:
        """Yields server-sent events as they arrive, and raises on bytes that are not UTF-8."""
        name = None
        for raw in self._response:
            field, _, value = raw.decode().rstrip("\n").partition(": ")
            if field == "event":
                name = value
            elif field == "data":
                yield Event(name, value if value == "[DONE]" else json.loads(value))
                name = None
            elif raw.startswith(b":"):
                yield Event(None, None)


class RunningServer:
    def __init__(
        self, program: Path, model: str, options: Sequence[object] = (), timeout: float = 120, **how: Any
    ) -> None:
        """Returns once the model has loaded. `timeout` is the seconds after which any wait counts as a hang.

        `how` holds further arguments of `subprocess.Popen`.
        """
        self.timeout = timeout
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name) / "log"
        command = [str(program), "serve", model, "--port", "0", *map(str, options)]
        with self._log.open("wb") as log:
            how.setdefault("stderr", log)
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **how)
        try:
            assert self.process.stdout
            self.url = self.process.stdout.readline().strip()
            if not self.url:
                raise RuntimeError(f"the server did not start:\n{self._written()}")
            self.address = ("127.0.0.1", urlsplit(self.url).port or 0)
            self.wait_for(lambda: self.get("/health").json()["status"] == "ok", "the model to load")
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "RunningServer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()
        self._folder.cleanup()

    def stop(self) -> int:
        """Sends SIGTERM, and gives the exit status."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(self.timeout)

    def log(self) -> str:
        """Returns the log so far. It is written in the background, so this waits for a marker to pass through it."""
        marker = f"/log-marker-{uuid.uuid4()}"
        with suppress(OSError, RuntimeError, http.client.HTTPException):  # a server that has ended writes no more
            self.get(marker).close()
            self.wait_for(lambda: marker in self._written(), "the log")
        return re.sub("(?m)^.*/log-marker-.*\n", "", self._written())

    def _written(self) -> str:
        return self._log.read_text(errors="replace")

    def wait_for(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + self.timeout
        try:
            while not condition():
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise TimeoutError
                time.sleep(0.01)
        except OSError as error:
            raise RuntimeError(f"gave up waiting for {what}:\n{self._written()[-4000:]}") from error

    def connect(self) -> socket.socket:
        return socket.create_connection(self.address, self.timeout)

    def request(self, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None) -> Reply:
        """A dictionary is sent as JSON, bytes as they are, and an iterator of bytes in chunks."""
        connection = http.client.HTTPConnection(*self.address, timeout=self.timeout)
        payload = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request(method, path, payload, {"Content-Type": "application/json", **(headers or {})})
        return Reply(connection)

    def get(self, path: str, headers: Mapping[str, str] | None = None) -> Reply:
        return self.request("GET", path, None, headers)

    def post(self, path: str, body: Any, headers: Mapping[str, str] | None = None) -> Reply:
        return self.request("POST", path, body, headers)

    def _accepted(self, path: str, body: Json) -> Reply:
        reply = self.post(path, body)
        if reply.status != 200:
            raise RuntimeError(f"{path} gave {reply.status}: {reply.text()}")
        return reply

    def ask(self, path: str, body: Json) -> Json:
        """Sends a request that must succeed, and returns its JSON."""
        return self._accepted(path, body).json()

    def stream(self, path: str, body: Json) -> Reply:
        return self._accepted(path, body | {"stream": True})

    def send_only(self, path: str, body: Json) -> socket.socket:
        """Sends a request, and leaves its answer in the socket."""
        payload = json.dumps(body).encode()
        connection = self.connect()
        connection.sendall(post_header(path, len(payload)) + payload)
        return connection

    def metrics(self) -> dict[str, float]:
        lines = (line.rpartition(" ") for line in self.get("/metrics").text().splitlines() if line[0] != "#")
        return {name.removeprefix("tandem_"): float(value) for name, _, value in lines}

    def wait_until_idle(self) -> None:
        def idle() -> bool:
            now = self.metrics()
            return now["requests_running"] == now["requests_waiting"] == 0

        self.wait_for(idle, "the engine to be idle")


def post_header(path: str, length: int, *fields: str) -> bytes:
    lines = [f"POST {path} HTTP/1.1", "Host: 127.0.0.1", f"Content-Length: {length}", *fields]
    return ("\r\n".join(lines) + "\r\n\r\n").encode()
