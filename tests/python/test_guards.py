"""Who may call, the limits, and what stays out of the log."""

import json
import select
import socket
import subprocess

import pytest
from protocols import CHAT, COMPLETIONS, COUNT, GENERATING, MESSAGES, RESPONSES, body_for, occupy, refusal_of
from running_server import post_header

KEY = "correct-horse"
SITE = "https://app.example"


def status_of(reply):
    with reply:
        return reply.status


def last_words(peer):
    """Returns the status and the error's message, after which the server must close the connection."""
    with peer, peer.makefile("rb") as answer:
        head, _, body = answer.read().partition(b"\r\n\r\n")
    return int(head.split()[1]), json.loads(body)["error"]["message"]


def test_the_api_key(serve):
    server = serve("--api-key", KEY)
    for path in [*GENERATING, f"{MESSAGES}/count_tokens", "/tokenize", "/detokenize"]:
        assert refusal_of(server, path, body_for(path, COUNT), 401)["type"] == "authentication_error"
    for path in ("/v1/models", "/metrics", "/status", "/tokenizer_info"):
        for right in ({"Authorization": f"Bearer {KEY}"}, {"authorization": f"bearer {KEY}"}, {"X-Api-Key": KEY}):
            assert status_of(server.get(path, right)) == 200
        for wrong in ("", KEY[:-1], KEY + "x", KEY.upper()):
            assert status_of(server.get(path, {"Authorization": f"Bearer {wrong}", "x-api-key": wrong})) == 401
    assert status_of(server.get("/health")) == status_of(server.get("/")) == 200
    assert KEY[:-1] not in server.log()


def test_a_key_file_as_an_editor_saves_it(serve, tmp_path):
    (tmp_path / "key").write_bytes(f"\ufeff{KEY}\r\n".encode())
    server = serve("--api-key-file", tmp_path / "key")
    assert status_of(server.get("/metrics")) == 401
    assert status_of(server.get("/metrics", {"x-api-key": KEY})) == 200


def test_it_listens_on_loopback_and_checks_the_host(serve):
    server = serve("--allow-host", "Host.Docker.Internal")
    assert server.url.startswith("http://127.0.0.1:")
    for host in ("localhost:8080", "LOCALHOST", "127.0.0.1:1", "[::1]:8080", "[::1]", "host.docker.internal:8080"):
        assert status_of(server.get("/health", {"Host": host})) == 200
    for host in ("other.example", "127.0.0.1.example", "localhost.example:8080", "notlocalhost", ""):
        assert status_of(server.get("/health", {"Host": host})) == 403


@pytest.mark.parametrize("origin", [SITE, "null", "http://127.0.0.1:1"])
def test_another_sites_page_cannot_post(mini, origin):
    before = mini.metrics()["requests_finished_total"]
    for method in ("POST", "OPTIONS"):
        with mini.request(
            method, CHAT, body_for(CHAT, COUNT), {"Origin": origin, "Content-Type": "text/plain"}
        ) as reply:
            assert reply.status == 403 and "Access-Control-Allow-Origin" not in reply.headers
    assert mini.metrics()["requests_finished_total"] == before
    assert status_of(mini.post(CHAT, body_for(CHAT, COUNT, 1), {"Origin": mini.url})) == 200


def test_cors_when_asked(serve):
    server = serve("--cors", SITE + "/", "--api-key", KEY)
    asking = {"Origin": SITE, "Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-api-key"}
    with server.request("OPTIONS", CHAT, None, asking) as reply:
        assert (reply.status, reply.headers["Access-Control-Allow-Headers"]) == (204, "x-api-key")
    for key, status in ((KEY, 200), ("wrong", 401)):
        with server.post(CHAT, body_for(CHAT, COUNT, 1, stream=True), {"Origin": SITE, "x-api-key": key}) as reply:
            assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (status, SITE)
    assert status_of(server.get("/health", {"Origin": SITE + ".other"})) == 403


def test_a_body_beyond_the_limit(serve):
    server = serve("--max-body", "1KiB")
    peer = server.connect()
    peer.sendall(post_header(CHAT, 1025, "Expect: 100-continue"))
    assert last_words(peer) == (413, "the body is larger than 1.0 KiB")
    assert refusal_of(server, MESSAGES, iter([b" " * 600] * 2), 413)["type"] == "request_too_large"
    assert status_of(server.post(CHAT, b" " * (4 << 20))) == 413
    assert status_of(server.post(CHAT, json.dumps(body_for(CHAT, COUNT, 1)).ljust(1024).encode())) == 200


@pytest.mark.parametrize(
    "sent, status",
    [
        (b"HELLO\r\n\r\n", 400),
        (b"POST /v1/completions HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400),
        (b"POST /v1/completions HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nxyz\r\n", 400),
        (post_header(CHAT, 5, "Content-Encoding: gzip"), 415),
        (post_header(CHAT, 0, "X: " + "x" * 33_000), 431),
        (post_header(CHAT, 0, *["X: " + "x" * 100] * 1000), 431),
    ],
    ids=["line", "length", "chunk", "encoding", "field", "fields"],
)
def test_bad_http(mini, sent, status):
    peer = mini.connect()
    peer.sendall(sent)
    assert last_words(peer)[0] == status


@pytest.mark.parametrize(
    "body, cause",
    [(b"", "JSON"), (b'{"a": "\xff"}', "UTF-8"), (b"[]", "an object"), (b"[" * 100_000, "nested more than 256")],
    ids=["empty", "bytes", "array", "nesting"],
)
def test_bad_json(mini, body, cause):
    assert cause in refusal_of(mini, CHAT, body)["message"]


def test_too_many_prompts(mini):
    assert "2048" in refusal_of(mini, COMPLETIONS, {"prompt": ["a"] * 2049})["message"]


def test_too_many_connections(serve):
    server = serve("--max-connections", 3)
    held = []
    # The connection that waited for the model may still be closing.
    while len(held) < 3:
        peer = server.connect()
        peer.sendall(b"GET /health HTTP/1.1\r\n\r\n")
        held.append(peer) if b" 200 " in peer.recv(1000) else peer.close()
    assert last_words(server.connect()) == (503, "there are more than 3 connections")
    for peer in held:
        peer.close()
    server.wait_for(lambda: status_of(server.get("/health")) == 200, "a free connection")


def test_slow_senders(serve):
    server = serve("--client-timeout", 0.3)
    with server.connect() as silent:
        assert silent.recv(1) == b""
    for start in (b"POST /v1/completions HTTP/1.1\r\nX: ", post_header(CHAT, 100_000)):
        stalled, trickling = server.connect(), server.connect()
        stalled.sendall(start)
        trickling.sendall(start)
        while not select.select([trickling], [], [], 0.05)[0]:
            trickling.sendall(b" ")
        assert last_words(stalled) == last_words(trickling) == (408, "the request arrived too slowly")


@pytest.mark.parametrize("timeout", [0.3, 1000], ids=["stalled", "backlog"])
def test_a_client_that_does_not_read_is_dropped(serve, timeout):
    server = serve("--parallel", 1, "--client-timeout", timeout, "--heartbeat", 0.1, model="synthetic:tiny")
    # Every heartbeat repeats the metadata.
    body = body_for(RESPONSES, "Hi", stream=True, metadata={"padding": "x" * (3 << 20)})
    with occupy(server), server.send_only(RESPONSES, body) as peer:
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        server.wait_for(lambda: server.metrics()["requests_cancelled_total"] == 1, "the reader to be dropped")
        assert "does not read its answer" in server.log()


def test_prompts_and_answers_stay_out_of_the_log(serve):
    server = serve("--temperature", 0)
    assert "fox" in server.ask(CHAT, body_for(CHAT, "Repeat: fox"))["choices"][0]["message"]["content"]
    assert "fox" in refusal_of(server, CHAT, {"messages": "fox"})["message"]
    assert status_of(server.get("/nothing?fox")) == 404
    assert "fox" not in server.log() and "400 messages was refused" in server.log()


def test_a_logged_prompt_cannot_forge_a_line(mini):
    mini.ask(CHAT, body_for(CHAT, "a\ntandem: forged\x1b[2J", 0))
    assert "a\\x0atandem: forged\\x1b[2J" in mini.log()


@pytest.mark.parametrize(
    "options, cause",
    [
        (["--parallel", "65"], "--parallel"),
        (["--mixed-chunk", "0"], "--mixed-chunk"),
        (["--port", "65536"], "--port"),
        (["--heartbeat", "0"], "--heartbeat"),
        (["--temperature", "-1"], "--temperature"),
        (["--cors", "app.example"], "--cors"),
        (["--api-key", ""], "API key"),
        (["--api-key-file", "absent"], "absent"),
        (["--api-key-file", "empty"], "API key"),
        (["--kv-cache-dir", "empty"], "empty"),
    ],
)
def test_a_bad_option_gets_one_line(tandem, tmp_path, options, cause):
    (tmp_path / "empty").touch()
    command = [tandem, "serve", "mini", "--port", "0", *options]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=60)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1) and cause in result.stderr


def test_a_port_that_is_taken(tandem, mini):
    command = [tandem, "serve", "mini", "--port", str(mini.address[1])]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2 and "cannot listen" in result.stderr
