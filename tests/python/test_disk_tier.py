"""The disk tier in the places where people run it, and a server's warm start."""

import ctypes
import json
import os
import re
import struct
import subprocess
from pathlib import Path

import pytest
from protocols import COMPLETIONS

MIB = 1 << 20
IDS = " ".join(str(11 * position % 380) for position in range(24)).encode()


def run(tandem, *arguments, **how):
    command = [tandem, *map(str, arguments), "--device", "cpu", "--max-ctx", "256"]
    result = subprocess.run(command, capture_output=True, check=False, timeout=500, **how)
    assert result.returncode == 0, result.stderr
    return result


def logits(tandem, model, folder, *options, **how):
    run(tandem, "logits", model, "--tokens", "-", "-o", folder / "logits", *options, input=IDS, **how)
    return (folder / "logits").read_bytes()


@pytest.fixture(scope="module")
def tiny(tandem, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "tiny.gguf"
    subprocess.run([tandem, "synth", "--preset", "tiny", "-o", path], check=True)
    return path


def forbid_io_uring():
    """Installs a seccomp filter that refuses io_uring_setup, as Docker's does."""
    load_call_number, jump_if_equal, give, io_uring_setup = 0x20, 0x15, 0x06, 425
    refuse, allow = 0x50001, 0x7FFF0000
    steps = [(load_call_number, 0, 0, 0), (jump_if_equal, 0, 1, io_uring_setup), (give, 0, 0, refuse)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in [*steps, (give, 0, 0, allow)]))
    no_new_privileges, set_seccomp, as_filter = 38, 22, 2
    prctl = ctypes.CDLL(None).prctl
    assert prctl(no_new_privileges, 1, 0, 0, 0) == 0
    assert prctl(set_seccomp, as_filter, struct.pack("HP", 4, ctypes.addressof(code)), 0, 0) == 0


def test_it_works_where_io_uring_is_forbidden(tandem, tiny, tmp_path):
    small = ("--host-memory", "2MiB")
    assert logits(tandem, tiny, tmp_path, *small, preexec_fn=forbid_io_uring) == logits(tandem, tiny, tmp_path)
    bench = ("bench", tiny, "--json", "--context", 16, "--steps", 4, "--repeats", 1)
    (owner,) = json.loads(run(tandem, *bench, *small, preexec_fn=forbid_io_uring).stdout)["owners"]
    assert owner["disk"]["method"].startswith("threads")
    assert owner["disk"]["read_bytes"] > 0


def test_granite_gives_the_same_logits_from_the_disk_and_with_four_owners(tandem, granite, tmp_path):
    want = logits(tandem, granite, tmp_path, "--prefill", "exact")
    one_layers_routes, four_owners = ("--host-memory", "13MiB"), ("--expert-device", "cpu,cpu,cpu", "--hot-experts", 8)
    for owners in (one_layers_routes, ("--host-memory", "600MiB"), four_owners):
        for way in (("--rows", 1), ("--rows", 5), ("--prefill", "exact")):
            assert logits(tandem, granite, tmp_path, *owners, *way) == want, (owners, way)


@pytest.fixture
def limited_to():
    """Gives a function that puts its caller in a new cgroup with so much memory, below this process's own."""
    lines = (line.split(":") for line in Path("/proc/self/cgroup").read_text().splitlines())
    own = {controller: path.lstrip("/") for _, controller, path in lines}
    version_1 = "memory" in own
    parent = Path("/sys/fs/cgroup/memory", own["memory"]) if version_1 else Path("/sys/fs/cgroup", own[""])
    group = parent / f"tandem-test-{os.getpid()}"
    limit = group / ("memory.limit_in_bytes" if version_1 else "memory.max")
    try:
        group.mkdir()
    except OSError:
        pytest.skip("a cgroup cannot be made here")

    def enter(size):
        limit.write_text(str(size))
        return lambda: (group / "cgroup.procs").write_text(str(os.getpid()))

    try:
        if not limit.exists():
            pytest.skip("a new cgroup has no memory limit here")
        yield enter
    finally:
        group.rmdir()


def test_it_keeps_within_a_cgroups_limit_and_starts_by_itself(tandem, granite, tmp_path, limited_to):
    """The file has 1,356 MiB. What is not the experts' cache takes under 300."""
    want = logits(tandem, granite, tmp_path, "--prefill", "exact")
    inside = limited_to(700 * MIB)
    assert logits(tandem, granite, tmp_path, "--host-memory", "400MiB", preexec_fn=inside) == want
    assert logits(tandem, granite, tmp_path, preexec_fn=inside) == want
    (owner,) = json.loads(run(tandem, "plan", granite, "--json", preexec_fn=inside).stdout)["owners"]
    assert owner["holds"] == "cache"


def test_a_server_starts_from_the_placement_that_it_learnt(serve, tmp_path):
    options = ("--expert-device", "cpu", "--hot-experts", 3, "--kv-cache-dir", tmp_path)

    def hot_experts_at_start(model="mini", logs=""):
        server = serve(*options, "--max-ctx", 256, model=model)
        layers = server.get("/status").json()["second_owner"]["layers"]
        assert logs in server.log()
        assert server.stop() == 0
        return layers

    at_first = hot_experts_at_start()
    first = serve(*options)
    first.ask(COMPLETIONS, {"prompt": "Tell me a story about a fox.", "max_tokens": 300, "ignore_eos": True, "seed": 1})
    assert first.stop() == 0
    (saved,) = tmp_path.glob("placement-v1-*.csv")

    rows = [list(map(int, line.split(","))) for line in saved.read_text().splitlines() if line[0].isdigit()]
    learnt = hot_experts_at_start()
    assert learnt != at_first
    for counts, marks in zip(rows, learnt, strict=True):
        assert sorted(counts[hot.start()] for hot in re.finditer("1", marks)) == sorted(counts)[-3:]
    assert hot_experts_at_start("synthetic:tiny")[0].startswith("111")

    saved.write_text("1,2\n")
    assert hot_experts_at_start(logs="the saved placement is not used") == at_first
