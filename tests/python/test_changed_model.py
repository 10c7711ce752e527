"""What a server does when its model's file changes under it."""

import os
import subprocess

import pytest
from protocols import COMPLETIONS


@pytest.fixture
def model(tandem, tmp_path):
    path = tmp_path / "served.gguf"
    subprocess.run([tandem, "synth", "--preset", "tiny", "--threads", "1", "-o", path], check=True, capture_output=True)
    return path


def expect_exit_naming(server, model):
    assert server.process.wait(server.timeout) == 1
    assert server.log().splitlines()[-1].startswith(f"tandem: {model} was changed")


def test_a_stream_ends_with_the_files_name_and_the_server_exits(serve, model):
    server = serve(model=str(model))
    with server.stream(COMPLETIONS, {"prompt": "Hi", "max_tokens": 100_000, "ignore_eos": True}) as reply:
        events = (event.data for event in reply.events() if isinstance(event.data, dict))
        next(events)
        os.truncate(model, 1000)
        assert f"{model} was changed" in list(events)[-1]["error"]["message"]
    expect_exit_naming(server, model)


def test_an_idle_server_does_not_stay_healthy(serve, model):
    server = serve(model=str(model))
    model.write_bytes(model.read_bytes())
    expect_exit_naming(server, model)
