"""A hub on loopback, which sends large files from a second origin as the real one does."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

REPOSITORY = "owner/name"
LARGE = (".gguf", ".safetensors")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server.hub
        path = unquote(self.path)
        hub.requests.append((self.server is hub.front, self.command, path, self.headers))
        if limits := hub.rate_limits.get((self.server is hub.front, self.command)):
            self.answer(429, limits.pop(0))
        elif path.startswith("/bytes/"):
            self.send_bytes(path.removeprefix("/bytes/"))
        elif listing := re.fullmatch(r"/api/models/(.*?)/revision/(.*)\?blobs=true", self.path):
            self.resolve(*map(unquote, listing.groups()), None)
        else:
            self.resolve(*map(unquote, re.fullmatch("/(.*?)/resolve/(.*?)/(.*)", self.path).groups()))

    def do_HEAD(self):
        self.do_GET()

    def resolve(self, repository, revision, name):
        hub = self.server.hub
        if name is None and (repository == "owner/renamed" or not hub.lists):
            return self.answer(404, {})
        if repository == "owner/renamed":
            return self.answer(307, {"Location": f"/{hub.repository}/resolve/{quote(revision, safe='')}/{quote(name)}"})
        # A token other than the right one is rejected even where none is needed.
        if repository not in (hub.repository, *hub.aliases) or self.headers["Authorization"] != (
            hub.token and f"Bearer {hub.token}"
        ):
            return self.answer(401, {"X-Error-Code": "RepoNotFound"})
        if revision not in (*hub.revisions, hub.commit):
            return self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        if name is None:
            files = [{"rfilename": file, "size": len(data)} for file, data in hub.files.items()]
            return self.answer(200, {}, json.dumps({"sha": hub.commit, "siblings": files}).encode(), whole=True)
        if name not in hub.files:
            return self.answer(404, {"X-Error-Code": "EntryNotFound"})
        headers = {"X-Repo-Commit": hub.commit, "Location": f"/bytes/{quote(name)}"}
        if not name.endswith(LARGE):
            return self.answer(307, headers)
        headers["Location"] = url_of(hub.storage) + headers["Location"]
        headers |= {"X-Linked-Etag": f'"{hub.checksum(name)}"', "X-Linked-Size": len(hub.files[name])}
        return self.answer(302, headers | hub.false_headers)

    def send_bytes(self, name):
        hub = self.server.hub
        data = (hub.files | (hub.false_bytes if self.command == "GET" else {}))[name]
        headers = {"ETag": f'W/"{hub.checksum(name)}"'}
        if not (self.headers["Range"] and hub.ranges):
            return self.answer(200, headers, data)
        start = int(re.fullmatch(r"bytes=(\d+)-", self.headers["Range"])[1])
        return self.answer(206, headers | {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"}, data[start:])

    def answer(self, status, headers, body=b"not the file", whole=False):
        self.send_response_only(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            hub = self.server.hub
            sent = self.wfile.write(body if whole else body[: hub.breaks_after])
            if hub.stalls_until and sent < len(body):
                hub.stalls_until.wait(60)

    def log_message(self, *_):
        pass


def url_of(server):
    return f"http://127.0.0.1:{server.server_port}"


class MockHub:
    def __init__(self, repository=REPOSITORY):
        self.repository = repository
        self.commit = "a" * 40
        self.files = {}
        self.aliases = []  # other repositories with the same files
        self.lists = True
        self.revisions = ["main", "tag"]
        self.token = None
        self.rate_limits = {}  # by (to the hub itself, method): the headers of the next answers, which have status 429
        self.ranges = True
        self.breaks_after = None  # bytes of each answer
        self.stalls_until = None  # an event, which a broken answer awaits before its connection closes
        self.false_bytes = {}
        self.false_headers = {}
        self.requests = []  # (to the hub itself, method, path, headers)
        self.front, self.storage = self.serve(), self.serve()
        self.url = url_of(self.front)

    def serve(self):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub = self
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server

    def checksum(self, name):
        data = self.files[name]
        if name.endswith(LARGE):
            return hashlib.sha256(data).hexdigest()
        return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()

    def downloads(self):
        """The Range header of each request for bytes."""
        return [headers["Range"] for _, method, path, headers in self.requests if method == "GET" and "/bytes/" in path]

    def close(self):
        for server in (self.front, self.storage):
            server.shutdown()
            server.server_close()
