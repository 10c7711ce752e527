"""A prompt that parts from an earlier one resumes near that place, as real clients need."""

import json
import os
import subprocess
from random import Random

import pytest
from protocols import ASSISTANT, CHAT, USER, logged_prompt, tool_for, user

WORDS = ["the", "a", "in", "and", "old", "small", "green", "fox", "bird", "river", "stone", "forest", "lives"]
SCORED = {"max_tokens": 8, "temperature": 1, "seed": 3, "logprobs": True, "top_logprobs": 2, "think": False}


def tokenize(server, text):
    return server.ask("/tokenize", {"prompt": text, "add_special_tokens": False})["tokens"]


def prompt_ids(server, reply):
    ids = tokenize(server, logged_prompt(server, reply))
    assert len(ids) == reply["timings"]["cache_n"] + reply["timings"]["prompt_n"]
    return ids


def shared_length(first, second):
    return len(os.path.commonprefix([first, second]))


class Client:
    """Sends chats, and works out from the prompts' own tokens what each is owed."""

    def __init__(self, server):
        self.server = server
        self.openers = tokenize(server, USER + ASSISTANT)
        self.earlier = []

    def owed(self, ids):
        """The least that the two rules let this prompt resume from."""
        least = 0
        for other, system_length, starts in self.earlier:
            parts = min(shared_length(ids, other), len(ids) - 1)
            least = max([least, *(start for start in [system_length, *starts[-4:]] if start <= parts)])
            if any(end - 1024 <= parts <= end for end in (len(other), system_length)):
                least = max(least, parts - 256)
        return least

    def ask(self, messages, label):
        body = SCORED | {"messages": messages, "tools": [tool_for(CHAT)]}
        reply = self.server.ask(CHAT, body)
        ids = prompt_ids(self.server, reply)
        cached, owed = reply["timings"]["cache_n"], self.owed(ids)
        print(f"{label:32} {len(ids):6} {owed:6} {cached:6} {reply['timings']['prompt_n']:8}")
        assert cached >= owed, label
        # The last opener is the reply's.
        starts = [index for index, token in enumerate(ids) if token in self.openers][:-1]
        self.earlier.append((ids, starts[0], starts))
        return body, reply


def test_30_turns_of_a_client_that_rewrites_and_asks_aside(serve):
    random = Random(1)

    def words(count):
        return " ".join(random.choices(WORDS, k=count))

    server = serve("--log-prompts")
    client, rules, history = Client(server), words(1100), []
    print(f"\n{'':32} {'prompt':>6} {'owed':>6} {'cached':>6} {'computed':>8}")
    for turn in range(30):
        system = {"role": "system", "content": f"{rules}\nThe time is 10:{turn // 10:02}."}
        question = words(330 if turn % 9 == 4 else 12)
        # The client appends a reminder to its last message, and drops it again in the next turn.
        label = f"turn {turn}" + (", new system text" if turn in (10, 20) else "")
        body, reply = client.ask([system, *history, user(f"{question}\n\nReminder {turn}: {words(20)}")], label)
        if turn in (9, 29):
            assert reply["choices"] == server.ask(CHAT, body | {"cache_prompt": False})["choices"]
        history += [user(question), {"role": "assistant", "content": words(5)}]
        if turn % 4 == 1:
            client.ask([system, *history, user("Name this conversation.")], "  aside, with the history")
        if turn % 3 == 2:
            client.ask([{"role": "system", "content": "Be brief."}, user(words(30))], "  aside")
        if turn % 7 == 6:
            history[-4] = user(history[-4]["content"] + " and so on")
            client.ask([system, *history[:-1]], "  an earlier message is edited")


@pytest.mark.parametrize(
    "case",
    ["03-transient-tail", "37-system-tail-changes", "67-last-user-turn-rewritten", "68-leading-developer-not-shared"],
)
def test_a_real_clients_later_requests_resume(serve, shared, case):
    server = serve("--log-prompts")
    prompts = []
    for request in json.loads((shared / f"cases/requests/{case}.json").read_text())["requests"]:
        reply = server.ask(request["path"], request["body"])
        ids = prompt_ids(server, reply)
        for earlier in prompts[-1:]:
            parts = shared_length(ids, earlier)
            # In the last two, a prompt parts within a few tokens of a message's start.
            assert reply["timings"]["cache_n"] >= parts - (256 if case < "67" else 8) > 300
        prompts.append(ids)


def test_a_chat_in_run_resumes_from_the_cache(tandem):
    """The chat drops each answer's reasoning, which is too long for the session to roll back."""
    command = [tandem, "run", "mini", "--device", "cpu", "--temperature", "0", "--json"]
    chat = "Count from 1 to 12.\nWhat is 17 + 25?\n"
    output = subprocess.run(command, input=chat, text=True, check=True, stdout=subprocess.PIPE).stdout
    first, second = (json.loads(line) for line in output.splitlines())
    assert len(first["tokens"]) > 8 and first["reasoning"]
    assert second["timings"]["reused_tokens"] >= first["prompt_tokens"] - 1
