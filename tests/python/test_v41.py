"""V4.1: the shared case, whose logits come from another implementation, and its chat format through the server."""

import json
import subprocess
import sys

import pytest
from protocols import CHAT

COLOURS = {
    "type": "object",
    "properties": {"colour": {"enum": ["red", "green"]}, "sure": {"type": "boolean"}},
    "required": ["colour", "sure"],
    "additionalProperties": False,
}


def output_of(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def compare(shared):
    """Runs the shared comparer on the case."""
    return lambda *words: output_of(
        sys.executable, shared / "tools/compare_logits.py", shared / "cases/v41/tiny-v41.golden", *words
    )


@pytest.fixture(scope="module")
def model(shared, compare, tmp_path_factory):
    path = tmp_path_factory.mktemp("v41") / "tiny-v41.gguf"
    output_of(
        sys.executable, "-B", shared / "cases/v41/write_model.py", *compare("--print", "args").split(), "-o", path
    )
    return path


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("unrounded", ("--reference", "--no-cache-rounding")),
        ("f32", ("--reference",)),
        ("quantised", ("--device", "cpu")),
    ],
)
def test_the_logits_match(tandem, compare, model, tmp_path, mode, options):
    (tmp_path / "tokens").write_text(compare("--print", "tokens"))
    dump = tmp_path / "dump.f32"
    output_of(tandem, "logits", model, "--tokens", tmp_path / "tokens", "--out", dump, "--prefill", "exact", *options)
    print(compare(dump, "--mode", mode, "--gguf", model))


def test_a_strict_call_is_written_and_read_in_the_new_tags(serve):
    server = serve("--max-ctx", 4096, "--log-prompts", model="synthetic:v41-tiny")
    tools = [{"type": "function", "function": {"name": "pick", "strict": True, "parameters": COLOURS}}]
    messages = [{"role": "user", "content": "Pick."}]
    body = {"messages": messages, "tools": tools, "tool_choice": "required", "parallel_tool_calls": False, "seed": 1}
    message = server.ask(CHAT, body | {"reasoning_effort": "none"})["choices"][0]["message"]
    [call] = message["tool_calls"]
    arguments = json.loads(call["function"]["arguments"])
    assert arguments["colour"] in ("red", "green") and isinstance(arguments["sure"], bool)

    messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": "Done."}]
    server.ask(CHAT, {"messages": messages, "tools": tools, "max_tokens": 1})
    assert f">{arguments['colour']}</｜DSML｜ parameter>" in server.log()
    assert "<｜System｜>Reasoning Effort: 75 " in server.log()
