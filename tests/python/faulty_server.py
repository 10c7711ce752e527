"""faulty_server.py FAULT TANDEM serve ...: a real server behind a proxy that spoils it in one way."""

import json
import signal
import subprocess
import sys
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SLOW_STEP_SECONDS = 0.5
fault = sys.argv[1]
leaked = []


def spoil_request(body):
    if fault == "short" and body.get("speculative"):
        body["max_tokens"] -= 1
    if fault == "miscount":
        body["messages"][-1]["content"] = body["messages"][-1]["content"].replace("from 1", "from 7")
    if fault == "leak":
        leaked.append(b"x" * (1 << 20))


def spoil_chunks(body, chunks):
    if fault == "changed" and body.get("speculative"):
        next(chunk for chunk in chunks if "tokens" in chunk["choices"][0])["choices"][0]["tokens"][5] ^= 1
    if fault == "slow_first_step":
        # The engine's clock counts the step. The client's starts after it, with all of the text waiting.
        time.sleep(SLOW_STEP_SECONDS)
        chunks[-1]["timings"]["predicted_ms"] += 1000 * SLOW_STEP_SECONDS


class Proxy(BaseHTTPRequestHandler):
    def forward(self, body=None):
        data = json.dumps(body).encode() if body else None
        request = urllib.request.Request(upstream + self.path, data, {"Content-Type": "application/json"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.read().decode()

    def answer(self, text):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        status = json.loads(self.forward())
        if fault == "device_leak":
            status["metrics"]["device_memory_bytes"] = status["metrics"]["requests_finished_total"]
        self.answer(json.dumps(status))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        spoil_request(body)
        chunks = [json.loads(line[6:]) for line in self.forward(body).splitlines() if line.startswith("data: {")]
        spoil_chunks(body, chunks)
        events = [json.dumps(chunk) for chunk in chunks] + ([] if fault == "cut" else ["[DONE]"])
        self.answer("".join(f"data: {event}\n\n" for event in events))

    def log_message(self, *_):
        pass


with subprocess.Popen(sys.argv[2:], stdout=subprocess.PIPE, text=True) as server:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        upstream = server.stdout.readline().strip()
        proxy = ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
        print(f"http://127.0.0.1:{proxy.server_port}", flush=True)
        proxy.serve_forever()
    finally:
        server.terminate()
