"""A loopback HTTP server for the real SDKs to talk to, with a log of requests and faults on demand."""

import gzip
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


@dataclass
class Call:
    method: str
    path: str
    query: dict
    """Each name with the list of its values."""
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    def get(self, name, default=None):
        return self.query.get(name, [default])[0]


@dataclass
class Reply:
    status: int = 200
    body: object = None
    """Bytes as they are, anything else as JSON."""
    headers: dict = field(default_factory=dict)


HANG_UP = Reply(0)
"""Closes the connection with no answer."""


def route(method, pattern):
    """Marks `handler(self, call, *groups)`, which returns JSON or a `Reply`. The pattern must match the whole path."""

    def mark(handler):
        handler.route = method, re.compile(pattern)
        return handler

    return mark


@dataclass
class _Fault:
    reply: Reply
    pattern: str
    method: str | None
    times: float
    after: int
    handled: bool


class StandIn:
    """Subclass it with `@route` methods, and use it as a context manager. Handlers run one at a time."""

    def __init__(self):
        self.calls = []
        self._faults = []
        self._crashes = []
        self._lock = threading.RLock()
        self._routes = [getattr(self, name) for name in dir(type(self)) if hasattr(getattr(type(self), name), "route")]

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        if self._crashes:
            raise self._crashes[0]

    def authorised(self, call):
        return True

    def fail(self, reply, pattern="", *, method=None, times=1, after=0, handled=False):
        """Gives `reply` (or a bare status) to `times` requests whose path holds `pattern`, once `after` have passed.

        `times=None` lasts until `recover`. With `handled`, the request takes effect and only its answer is lost.
        """
        reply = Reply(reply, {"message": "injected"}) if isinstance(reply, int) else reply
        self._faults.append(_Fault(reply, pattern, method, float("inf") if times is None else times, after, handled))

    def recover(self):
        self._faults.clear()

    def calls_to(self, pattern, method=None):
        return [call for call in self.calls if re.search(pattern, call.path) and method in (None, call.method)]

    def answer(self, call):
        with self._lock:
            self.calls.append(call)
            for fault in self._faults:
                if fault.times and re.search(fault.pattern, call.path) and fault.method in (None, call.method):
                    if fault.after:
                        fault.after -= 1
                        continue
                    fault.times -= 1
                    if fault.handled:
                        self._handle(call)
                    return fault.reply
            return self._handle(call)

    def _handle(self, call):
        if not self.authorised(call):
            return Reply(401, {"message": "Invalid credentials"})
        for handler in self._routes:
            method, pattern = handler.route
            if method == call.method and (found := pattern.fullmatch(call.path)):
                try:
                    reply = handler(call, *map(unquote, found.groups("")))
                except Exception as error:
                    self._crashes.append(error)
                    return Reply(400, {"message": f"the stand-in failed: {error!r}"})
                return reply if isinstance(reply, Reply) else Reply(200, reply)
        return Reply(404, {"message": "Not found"})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        url = urlsplit(self.path)
        call = Call(self.command, url.path, parse_qs(url.query), self.headers, self.read_body())
        reply = self.server.stand_in.answer(call)
        if reply is HANG_UP:
            self.close_connection = True
            return
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in ({"Content-Type": "application/json", "Content-Length": len(body)} | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def read_body(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Transfer-Encoding") == "chunked":
            while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
                body += chunk
        return gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body

    def log_message(self, *_):
        pass
