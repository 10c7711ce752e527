"""The headers of published files, each written with a hole in place of its weights."""

import json
import subprocess
import sys

import pytest

REFUSED = "nsparks-fp4-fp8"
TARGET = "antirez-q2"


@pytest.fixture(scope="module")
def models(shared, tmp_path_factory):
    """The path of each header's file or first shard, and its architecture, by the header's name."""
    models = {}
    for header in sorted((shared / "cases/headers").glob("*.json")):
        folder = tmp_path_factory.mktemp("header")
        subprocess.run([sys.executable, shared / "tools/sparse_gguf.py", header, folder / "model.gguf"], check=True)
        models[header.stem] = (min(folder.iterdir()), json.loads(header.read_text())["architecture"])
    yield models
    # The holes take no room, but a tool that copies temporary files would fill them.
    for path, _ in models.values():
        for shard in path.parent.iterdir():
            shard.unlink()


def plan(tandem, *words):
    return subprocess.run([tandem, "plan", *words, "--profile", "h200"], capture_output=True, text=True, check=False)


def test_every_header_plans(tandem, models):
    failures = {}
    for name, (path, architecture) in models.items():
        words = [path] if architecture == "deepseek4" else [models[TARGET][0], "--draft", path]
        if (result := plan(tandem, *words)).returncode != 0:
            failures[name] = result.stderr
    assert list(failures) == [REFUSED], failures


def test_fp8_is_refused_by_name(tandem, models):
    result = plan(tandem, models[REFUSED][0])
    assert result.returncode == 2
    [line] = result.stderr.splitlines()
    assert "F8_E4M3_B128" in line
