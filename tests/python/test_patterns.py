"""The formats and lookaheads in the schemas of zod and pydantic, against Python's `re`."""

import json
import random
import re

import pytest
from protocols import CHAT, user


def allows(server, schema, text):
    """A message that is continued must be the start of a value, so a whole string is accepted only if it is valid."""
    body = {
        "messages": [user("a"), {"role": "assistant", "content": json.dumps(text), "prefix": True}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "s", "schema": {"type": "string"} | schema}},
        "max_tokens": 0,
    }
    error = server.post(CHAT, body).json().get("error")
    assert error is None or "is not the start of a reply" in error["message"]
    return error is None


@pytest.mark.parametrize(
    "pattern, parts",
    [
        (r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$", "- + . 0 7"),
        (r"^(?!^[-+.]*$)[+-]?0*(?:\d{0,4}|(?=[\d.]{1,7}0*$)\d{0,4}\.\d{0,2}0*$)", "- + . . 0 123"),
        (r"^(?!^[-+.]*$)[+-]?0*(?:\d{0,3}|(?=[\d.]{1,4}0*$)\d*\.\d*0*)$", "- . 0 1 23"),
        (r"^P?(?:\d+W|(?!.*W)(?=\d|T\d)(\d+D)?(T(?=\d)(\d+H)?)?)$", "P 1D T T2H 3W"),
        (r"a(?!b)(?=.*c$)", "a b c"),
    ],
)
def test_lookaheads_match_as_in_python(mini, pattern, parts):
    choose = random.Random(1)
    texts = sorted({"".join(choose.choices(parts.split(), k=choose.randint(1, 4))) for _ in range(200)})
    for expected in (True, False):
        examples = [text for text in texts if bool(re.search(pattern, text)) == expected]
        for text in choose.sample(examples, 4):
            assert allows(mini, {"pattern": pattern}, text) == expected, text


def test_an_unknown_format_is_an_annotation(mini):
    assert allows(mini, {"format": "ipvanyaddress"}, "anything")
    nanoid = {"format": "nanoid", "pattern": "^[a-z]{3}$"}
    assert allows(mini, nanoid, "abc") and not allows(mini, nanoid, "abcd")


def test_a_host_name_whose_lookahead_counts_to_253(mini):
    label = "[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
    schema = {"format": "hostname", "pattern": rf"^(?=.{{1,253}}\.?$){label}(?:\.{label})*\.?$"}
    assert allows(mini, schema, "api-1.eu.example") and not allows(mini, schema, "api-.example")
