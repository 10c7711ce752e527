"""Short runs of the programs in tools/serving."""

import json
import subprocess
import sys
from pathlib import Path

TOOLS = Path(__file__).resolve().parents[2] / "tools/serving"
ON_ONE_CORE = ["--device", "cpu", "--threads", "1"]


def test_a_mixed_load_from_64_clients(tandem):
    subprocess.run(
        [sys.executable, TOOLS / "load.py", tandem, "--requests", "800", "--parallel", "64", *ON_ONE_CORE], check=True
    )


def test_the_measurement_of_speed_uses_the_cache(tandem):
    sizes = ["--context", "32", "--tokens", "20", "--prefix", "256", "--repeats", "1", "--json"]
    command = [sys.executable, TOOLS / "speed.py", tandem, "mini", *sizes, *ON_ONE_CORE]
    first_token = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["first_token"]
    assert first_token["cold"]["cached"] == 0
    assert first_token["regenerate"]["prefilled"] == 1
    assert first_token["new_question"]["cached"] >= 256
