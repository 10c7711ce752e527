"""What the tests of the published Granite model share."""

import json
import lzma
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from protocols import COMPLETIONS

REPOSITORY = "ibm-granite/granite-3.1-1b-a400m-instruct"


def published_file(name, **options):
    """The path of one of the publisher's files. The test is skipped if the hub does not provide it."""
    try:
        return Path(hf_hub_download(REPOSITORY, name, **options))
    except (LocalEntryNotFoundError, HfHubHTTPError) as error:
        pytest.skip(f"{REPOSITORY} cannot be downloaded from the hub: {type(error).__name__}")


def error_against_transformers(server, shared):
    """The mean absolute error of the next token's log-probability, against transformers in float32."""
    golden = json.loads(lzma.decompress((shared / "cases/granite/golden.json.xz").read_bytes()))
    reply = server.ask(COMPLETIONS, {"prompt": golden["tokens"], "max_tokens": 0, "echo": True, "logprobs": 0})
    error = np.abs(np.array(reply["choices"][0]["logprobs"]["token_logprobs"][1:]) - golden["next"]).mean()
    print(f"mean absolute error: {error:.4f}")
    return error
