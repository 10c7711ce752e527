"""Every command that depends on DeepSeek's checkpoint says when it is only a guess."""

import json
import subprocess

import pytest

GUESS = "a guess"


@pytest.fixture(scope="module")
def folder(tandem, tmp_path_factory):
    """Holds a model as deep as the real one, and ds4's link to it by way of a published name."""
    folder = tmp_path_factory.mktemp("checkpoint")
    subprocess.run([tandem, "synth", "--preset", "tiny", "--layers", "43", "-o", folder / "model.gguf"], check=True)
    (folder / "Flash-Preview.gguf").symlink_to("model.gguf")
    (folder / "ds4flash.gguf").symlink_to("Flash-Preview.gguf")
    (folder / "request.json").write_text(json.dumps({"messages": [{"role": "user", "content": "Hi"}]}))
    return folder


def output(tandem, folder, *words):
    result = subprocess.run([tandem, *words], cwd=folder, capture_output=True, errors="replace", check=True)
    return result.stdout + result.stderr


@pytest.mark.parametrize(
    ("command", "options"),
    [("render", ["request.json"]), ("run", ["-p", "Hi", "--max-tokens", "1", "--device", "cpu", "--max-ctx", "256"])],
)
def test_a_guess_is_logged(tandem, folder, command, options):
    assert output(tandem, folder, command, "model.gguf", *options).count(GUESS) == 1
    assert GUESS not in output(tandem, folder, command, "model.gguf", *options, "--checkpoint", "0731")
    assert GUESS not in output(tandem, folder, command, "ds4flash.gguf", *options)


def test_inspect_marks_a_guess(tandem, folder):
    def line(model):
        return next(line for line in output(tandem, folder, "inspect", model).splitlines() if "checkpoint " in line)

    assert GUESS in line("model.gguf")
    assert line("ds4flash.gguf").split() == ["checkpoint", "preview"]


@pytest.mark.parametrize(("options", "lines"), [((), 1), (("--checkpoint", "0731"), 0)])
def test_the_server_logs_a_guess(serve, folder, options, lines):
    server = serve("--max-ctx", 256, *options, model=folder / "model.gguf")
    assert server.stop() == 0
    assert server.log().count(GUESS) == lines
