"""The real agents, with the settings that `tandem connect` prints. `./dev test --clients` runs this file.

The model is scripted: it calls a tool, and answers once it sees the tool's result. The server, the prompts, the parsing
and the cache are the real ones.
"""

import json
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from relay import Relay
from running_server import RunningServer
from scripted import call_text, write_scripted

ROOT = Path(__file__).resolve().parents[2]
TANDEM, CLIENTS = ROOT / "build/release/tandem", ROOT / "build/clients"
KEY, NOTE, ANSWER = "made-up-key", "The parcel is under the stairs.", "All is done."


def packaged(pattern):
    (program,) = CLIENTS.glob(f"lib/python*/site-packages/{pattern}")
    return program


class Agent:
    def __init__(self, stack, folder):
        self.stack, self.home, self.work = stack, folder / "home", folder / "work"
        for made in (self.home, self.work):
            made.mkdir()
        (self.work / "note.txt").write_text(NOTE + "\n")

    def connect(self, client, scripts, choose):
        model = self.home.parent / "model.gguf"
        fields = write_scripted(ROOT / "models/mini.gguf", model, scripts | {"answer": ANSWER}, context=131072)
        options = ("--device", "cpu", "--alias", "scripted", "--api-key", KEY, "--log-prompts")
        self.server = self.stack.enter_context(RunningServer(TANDEM, str(model), options, timeout=900))
        self.relay = self.stack.enter_context(Relay(self.server, fields, choose))
        self.stack.callback(self.relay.shutdown)
        asking = [TANDEM, "connect", client, "--url", self.relay.url, "--api-key", KEY, "--json"]
        self.settings = json.loads(subprocess.check_output(asking))
        for name, text in self.settings["files"].items():
            path = self.home / name.removeprefix("~/")
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)

    def run(self, program, *words, **variables):
        words = [program, *self.settings["command"].split()[1:], *words]
        result = subprocess.run(
            ["/bin/sh", "-c", self.settings["script"] + 'exec "$@"', "sh", *words],
            env={
                "HOME": str(self.home),
                "PATH": "/usr/bin:/bin",
                "TANDEM_API_KEY": KEY,
                "DO_NOT_TRACK": "1",
                **variables,
            },
            cwd=self.work,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=900,
            check=False,
        )
        assert (result.returncode, self.relay.refusals) == (0, []), result.stdout + result.stderr
        return result.stdout

    def check_turns(self, names, least_share):
        """The first turn is cold. Each later one takes at least that share of the prompt before it from the cache."""
        assert [name for name, _, _ in self.relay.turns] == names
        before = 0
        for name, _, timings in self.relay.turns:
            cached, length = timings["cache_n"], timings["cache_n"] + timings["prompt_n"]
            print(f"{name}: {cached} of {length} prompt tokens cached")
            assert least_share * before <= cached and (before > 0 or cached == 0)
            before = length


@pytest.fixture
def agent(tmp_path):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this with ./dev test --clients"
    with ExitStack() as stack:
        yield Agent(stack, tmp_path)


def test_claude_code_loads_a_deferred_tool_and_reads_a_file(agent):
    scripts = {
        "search": call_text("ToolSearch", ("query", "select:NotebookEdit", True), ("max_results", "1", True)),
        "read": call_text("Read", ("file_path", str(agent.work / "note.txt"), True)),
    }
    agent.connect(
        "claude", scripts, lambda text: "answer" if NOTE in text else "read" if '"tool_reference"' in text else "search"
    )
    claude = packaged("claude_agent_sdk/_bundled/claude")
    assert ANSWER in agent.run(claude, "-p", "Read the note.", DISABLE_TELEMETRY="1", ENABLE_TOOL_SEARCH="true")
    agent.check_turns(["search", "read", "answer"], 1)
    assert 'like the others:\\x0a{"name": "NotebookEdit"' in agent.server.log()
    assert agent.relay.turns[0][1]["output_config"]["effort"] == "low"


def test_codex_applies_a_patch(agent):
    patch = "*** Begin Patch\n*** Add File: new.txt\n+Written.\n*** End Patch\n"
    scripts = {"patch": call_text("apply_patch", ("input", patch, True))}
    agent.connect("codex", scripts, lambda text: "answer" if '"custom_tool_call_output"' in text else "patch")
    quiet = ("-c", "analytics.enabled=false", "-c", "check_for_update_on_startup=false")
    codex = packaged("codex_cli_bin/bin/codex")
    assert ANSWER in agent.run(
        codex, "exec", *quiet, "--skip-git-repo-check", "--sandbox", "workspace-write", "Add a file."
    )
    assert (agent.work / "new.txt").read_text() == "Written.\n"
    agent.check_turns(["patch", "answer"], 1)


def test_aider_edits_a_file_and_hears_that_it_is_wrong(agent):
    """aider has no tool calls. Its round trip is an edit, and the output of the user's test command."""
    edit = f"note.txt\n```\n<<<<<<< SEARCH\n{NOTE}\n=======\nMoved.\n>>>>>>> REPLACE\n```\n"
    agent.connect("aider", {"edit": edit}, lambda text: "answer" if "I ran this command" in text else "edit")
    quiet = ("--analytics-disable", "--no-check-update", "--no-show-release-notes", "--no-git", "--yes-always")
    testing = ("--auto-test", "--test-cmd", "cat note.txt; false")
    output = agent.run(
        CLIENTS / "bin/aider",
        *quiet,
        *testing,
        "--message",
        "Move it.",
        "note.txt",
        LITELLM_LOCAL_MODEL_COST_MAP="True",
    )
    assert ANSWER in output and "Unknown context window" not in output
    assert (agent.work / "note.txt").read_text() == "Moved.\n"
    # aider sends the files' new text before the conversation, so only its instructions can be reused.
    agent.check_turns(["edit", "answer"], 0.5)
