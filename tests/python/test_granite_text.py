"""Granite's tokenizer and chat format, against the publisher's tokenizer.json and chat template."""

import json
import subprocess
from datetime import datetime
from pathlib import Path
from random import Random

import gguf
import pytest
from granite import published_file
from jinja2.sandbox import ImmutableSandboxedEnvironment
from protocols import CHAT, WEATHER, tool_for, user
from tokenizers import Tokenizer

FRAGMENTS = [
    *"aZé東한ж0179²٣Ⅷ.,!'\"<>|_{}[]\\/-🙂\u0301\u200d\x00\x1c\x7f\x85\xa0\u180e\u2028\u3000\ufeff\U00040000",
    *" \t\n\r\x0b" * 3,
    *["  ", "    ", "\r\n", "\n\n", "'s", "'t", "'re", "'ve", "'m", "'ll", "'d", "'S", " the", "Hello", "ing", "2024"],
    *["<tool_call>", "<|tool_call", "<|end_of_role", "def f(x):", "{{ x }}"],
]
CONTROL_TOKENS = ["<|end_of_text|>", "<|start_of_role|>", "<|end_of_role|>", "<|tool_call|>", "<fim_pad>", "<filename>"]


@pytest.fixture(scope="module")
def oracle():
    return Tokenizer.from_file(str(published_file("tokenizer.json"))).compile()


@pytest.fixture(scope="module")
def template():
    """The chat template, in the environment that transformers gives it."""
    environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    environment.filters["tojson"] = lambda value, indent=None: json.dumps(value, ensure_ascii=False, indent=indent)
    return environment.from_string(json.loads(published_file("tokenizer_config.json").read_bytes())["chat_template"])


@pytest.fixture(scope="module")
def vocabulary(tmp_path_factory):
    """A GGUF without weights, with the keys that llama.cpp's converter writes for the tokenizer."""
    source = json.loads(published_file("tokenizer.json").read_bytes())
    added = {token["content"]: token["id"] for token in source["added_tokens"]}
    ids = source["model"]["vocab"] | added
    tokens = sorted(ids, key=ids.get)
    path = tmp_path_factory.mktemp("granite") / "vocabulary.gguf"
    writer = gguf.GGUFWriter(path, "granitemoe")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("refact")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in added else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges([" ".join(pair) for pair in source["model"]["merges"]])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


@pytest.fixture
def run(tandem, vocabulary):
    def call(command, argument, text):
        words = [tandem, command, vocabulary, argument]
        return subprocess.run(words, input=text.encode(), stdout=subprocess.PIPE, check=True).stdout

    return call


def random_text(random, fragments=FRAGMENTS):
    return "".join(random.choices(fragments, k=random.randrange(14)))


def expect_same_ids(run, oracle, texts):
    lines = run("tokenize", "--jsonl", "".join(json.dumps({"text": text}) + "\n" for text in texts)).splitlines()
    for text, line in zip(texts, lines, strict=True):
        assert json.loads(line) == list(oracle.encode(text).ids), repr(text[:300])


def test_random_texts(run, oracle):
    random = Random(1)
    expect_same_ids(run, oracle, [random_text(random, FRAGMENTS + CONTROL_TOKENS) for _ in range(20_000)])


def test_prose_code_and_long_runs(run, oracle):
    root = Path(__file__).resolve().parents[2]
    files = [*root.glob("docs/*.md"), *root.glob("src/text/*.cpp"), *root.glob("tests/python/*.py")]
    assert len(files) > 30
    expect_same_ids(run, oracle, [file.read_text() for file in files] + [c * 5000 for c in "a =\n7東"])


def test_every_character_of_the_first_two_planes(run, oracle):
    # The contraction after a character is cut differently if that is a sign, and the spaces before it if it is a space.
    characters = [chr(c) for c in range(0x20000) if not 0xD800 <= c <= 0xDFFF]
    texts = ["".join(f"a  {c}'s" for c in characters[at : at + 16]) for at in range(0, len(characters), 16)]
    expect_same_ids(run, oracle, texts)


def random_json(random, depth=0):
    kind = random.randrange(5 if depth < 3 else 3)
    if kind == 3:
        return [random_json(random, depth + 1) for _ in range(random.randrange(3))]
    if kind == 4:
        return random_object(random, depth + 1)
    return [random_text(random), random.choice([None, True, -7, 10**25, 0.5, 1e-7, 1e16, 3.0]), "string"][kind]


def random_object(random, depth=0):
    return {random_text(random): random_json(random, depth) for _ in range(random.randrange(4))}


def random_request(random):
    messages = [{"role": "system", "content": random_text(random)}] * random.randrange(2)
    for role in ["user", *random.choices(["user", "assistant", "assistant", "tool", "system"], k=random.randrange(6))]:
        messages.append({"role": role, "content": random_text(random)})
        if role == "assistant" and random.randrange(2):
            calls = [{"arguments": random_object(random), "name": f"f{i}"} for i in range(random.randrange(1, 3))]
            messages[-1]["tool_calls"] = [{"type": "function", "function": call} for call in calls]
    functions = [
        {"name": f"f{i}", "description": random_text(random), "parameters": random_object(random)}
        for i in range(random.randrange(3))
    ]
    return {"messages": messages, "tools": [{"type": "function", "function": function} for function in functions]}


def with_calls_as_content(message):
    """The template renders only a message's content, so calls must be there as the model wrote them."""
    calls = [call["function"] for call in message.get("tool_calls", [])]
    written = "<tool_call>" + json.dumps(calls, ensure_ascii=False) if calls else ""
    return message | {"content": message["content"] + written}


def render_both(run, template, request):
    """Tandem's prompt and ids, after checking the prompt. The date may change while it is rendered."""
    before = datetime.now().astimezone()
    got = json.loads(run("render", "-", json.dumps(request)))
    settings = request | {"messages": [with_calls_as_content(message) for message in request["messages"]]}
    expected = [
        template.render(settings, add_generation_prompt=True, strftime_now=time.strftime)
        for time in (before, datetime.now().astimezone())
    ]
    assert got["prompt"] == expected[0] or got["prompt"] == expected[1]
    return got["prompt"], got["ids"]


def test_conversations(run, oracle, template):
    random = Random(2)
    requests = [
        {"messages": [user("Hello")], "reasoning_effort": "max"},
        {"messages": [user(WEATHER)], "tools": [tool_for(CHAT)]},
        *(random_request(random) for _ in range(60)),
    ]
    for request in requests:
        prompt, ids = render_both(run, template, request)
        assert ids == list(oracle.encode(prompt).ids)


def test_control_tokens_in_a_message_stay_text(run, oracle, template):
    text = "".join(CONTROL_TOKENS)
    prompt, ids = render_both(run, template, {"messages": [user(text)]})
    before, after = (list(oracle.encode(part).ids) for part in prompt.split(text))
    assert ids == before + list(oracle.encode(text, encode_special_tokens=True).ids) + after
