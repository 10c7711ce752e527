"""Stands between an agent and the server. It adds the fields that make a scripted model speak, and keeps each reply."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def timings_in(text):
    return json.JSONDecoder().raw_decode(text.rpartition('"timings": ')[2])[0]


class Relay(ThreadingHTTPServer):
    """`choose` takes a request's text and names its script. `turns` has that name, the request and its timings."""

    def __init__(self, server, fields, choose):
        super().__init__(("127.0.0.1", 0), Handler)
        self.target, self.fields, self.choose = server, fields, choose
        self.turns, self.refusals = [], []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.pass_on(None)

    def do_POST(self):
        relay = self.server
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        name, body = relay.choose(text), json.loads(text)
        status, reply = self.pass_on(body | relay.fields[name] | {"thinking": False})
        if status != 200:
            relay.refusals.append((self.path, reply))
        elif '"timings": ' in reply:
            relay.turns.append((name, body, timings_in(reply)))

    def pass_on(self, body):
        credentials = {name: self.headers[name] for name in ("Authorization", "x-api-key") if name in self.headers}
        reply = self.server.target.request(self.command, self.path, body, credentials)
        text = reply.text()
        self.send_response_only(reply.status)
        self.send_header("Content-Type", reply.headers["Content-Type"])
        self.end_headers()
        self.wfile.write(text.encode())
        return reply.status, text
