from contextlib import ExitStack
from pathlib import Path

import pytest
from running_server import RunningServer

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
        yield lambda *options, model="mini": stack.enter_context(RunningServer(tandem, model, ON_ONE_CORE + options))


@pytest.fixture(scope="module")
def mini(tandem):
    """A server for a whole file. It is greedy and does not think unless asked, and it logs its prompts."""
    options = ON_ONE_CORE + ("--temperature", 0, "--effort", "none", "--log-prompts")
    with RunningServer(tandem, "mini", options) as server:
        yield server
        assert server.stop() == 0


@pytest.fixture
def single(serve):
    """A server with one place and a long context, which `occupy` keeps busy for as long as a test needs."""
    return serve("--parallel", 1, "--queue", 2, "--heartbeat", 0.02, "--chunk", 64, model="synthetic:tiny")
