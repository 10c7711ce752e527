from pathlib import Path

import pytest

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
        pytest.skip("there is no folder `shared` beside the checkout")
    return folder
