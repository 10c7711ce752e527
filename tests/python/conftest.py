import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from granite import published_file
from running_server import RunningServer
from scripted import write_scripted

ROOT = Path(__file__).resolve().parents[2]


def pytest_addoption(parser):
    parser.addoption("--tandem", type=Path, default=ROOT / "build/release/tandem", help="the program to test")


@pytest.fixture(scope="session")
def tandem(request):
    """The path of the built program."""
    return request.config.getoption("--tandem").resolve()


@pytest.fixture(scope="session")
def shared():
    """The folder of external cases."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("needs the folder ../shared")
    return folder


ON_ONE_CORE = ("--device", "cpu", "--threads", 1)


@pytest.fixture
def serve(tandem):
    """Starts servers that end with the test."""
    with ExitStack() as stack:
        yield lambda *options, model="mini", **how: stack.enter_context(
            RunningServer(tandem, model, ON_ONE_CORE + options, **how)
        )


@pytest.fixture(scope="module")
def mini(tandem):
    """A server for a whole file. It is greedy and does not think unless asked, and it logs its prompts."""
    options = ON_ONE_CORE + ("--temperature", 0, "--effort", "none", "--log-prompts")
    with RunningServer(tandem, "mini", options) as server:
        yield server
        assert server.stop() == 0


@pytest.fixture(scope="session")
def script(tmp_path_factory):
    """Writes a model that says given texts, and returns its path and the request fields for each text."""

    def write(scripts, **how):
        path = tmp_path_factory.mktemp("scripted") / "scripted.gguf"
        return str(path), write_scripted(ROOT / "models/mini.gguf", path, scripts, **how)

    return write


@pytest.fixture
def single(serve):
    """A server for one request at a time, with a long context, so that `occupy` can keep it busy."""
    return serve("--parallel", 1, "--queue", 2, "--heartbeat", 0.02, "--chunk", 64, model="synthetic:tiny")


@pytest.fixture(scope="session")
def granite(tandem, tmp_path_factory):
    """The name of the published model, once it has been downloaded and converted into the user's cache."""
    result = subprocess.run([tandem, "inspect", "granite"], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        published_file("config.json", cache_dir=tmp_path_factory.mktemp("hub"))  # skips if the cause is the network
        pytest.fail(result.stderr)
    return "granite"


@pytest.fixture
def serve_granite(tandem, granite):
    """Starts servers of the published model that end with the test."""
    with ExitStack() as stack:
        yield lambda *options, model=granite: stack.enter_context(
            RunningServer(tandem, model, ("--device", "cpu", "--max-ctx", 2048, *options), timeout=600)
        )
