"""`tandem pull` and hf: names, against a hub on loopback."""

import fcntl
import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
from mock_hub import REPOSITORY, MockHub

SHARDS = [f"q 2/m-{index:05}-of-00003.gguf" for index in (1, 2, 3)]
CODEBOOKS = f"{SHARDS[0]}.p4mix.bin"


@pytest.fixture
def hub():
    hub = MockHub()
    hub.files = {name: random.Random(name).randbytes(100_000) for name in ["m.gguf", *SHARDS, CODEBOOKS]}
    yield hub
    hub.close()


@pytest.fixture
def environment(hub, tmp_path):
    """Nothing of the user's: no token, cache or proxy."""
    return {"HOME": str(tmp_path), "HF_ENDPOINT": hub.url + "/"}


@pytest.fixture
def cache(tmp_path):
    return tmp_path / ".cache/huggingface/hub"


@pytest.fixture
def blob(hub, cache):
    return cache / "models--owner--name/blobs" / hub.checksum("m.gguf")


@pytest.fixture
def run(tandem, environment):
    def run(*words, status=0, **variables):
        result = subprocess.run(
            [tandem, *words], env=environment | variables, capture_output=True, text=True, check=False
        )
        assert result.returncode == status, result.stderr
        return result.stdout.removesuffix("\n") if status == 0 else result.stderr.splitlines()[-1]

    return run


def test_one_shard_brings_the_model_where_the_hubs_client_finds_it(hub, run, environment, cache):
    path = Path(run("pull", REPOSITORY, SHARDS[1]))
    snapshot = cache / "models--owner--name/snapshots" / hub.commit
    assert path == snapshot / SHARDS[1]
    assert path.readlink() == Path("../../../blobs", hub.checksum(SHARDS[1]))

    names = [*SHARDS, CODEBOOKS]
    script = f"""
import huggingface_hub as client
scan = client.scan_cache_dir()
assert not scan.warnings and [repo.nb_files for repo in scan.repos] == [4]
for name in {names}:
    print(client.hf_hub_download({REPOSITORY!r}, name, local_files_only=True))
"""
    found = subprocess.check_output(
        [sys.executable, "-c", script], env=environment | {"HF_HUB_OFFLINE": "1"}, text=True
    )
    assert found.splitlines() == [str(snapshot / name) for name in names]
    assert all((snapshot / name).read_bytes() == hub.files[name] for name in names)


def test_a_new_commit_downloads_only_what_changed(hub, run):
    run("pull", REPOSITORY, SHARDS[0])
    hub.commit, hub.files[SHARDS[2]], hub.requests = "b" * 40, b"new", []
    assert Path(run("pull", "owner/name", SHARDS[2])).read_bytes() == b"new"
    assert len(hub.downloads()) == 1
    assert hub.commit in run("pull", REPOSITORY, SHARDS[0], HF_HUB_OFFLINE="true")


def test_a_model_and_its_drafter_run_by_name_and_then_need_no_hub(hub, run, tandem):
    hub.files = {name: (tandem.parent / "models" / name).read_bytes() for name in ("mini.gguf", "mini-draft.gguf")}
    options = ["-p", "Count from 1 to 5.", "--temperature", "0", "--max-tokens", "8", "--device", "cpu", "--json"]
    named = ["run", f"hf:{REPOSITORY}/mini.gguf", "--draft", f"hf:{REPOSITORY}/mini-draft.gguf", *options]
    run(*named, "--help")
    assert not hub.requests
    assert "HF_HUB_OFFLINE forbids" in run(*named, status=2, HF_HUB_OFFLINE="1")
    assert json.loads(run(*named))["text"] == json.loads(run("run", "mini", *options))["text"]
    assert len(hub.downloads()) == 2
    hub.requests = []
    assert "layers" in run("inspect", f"hf:{REPOSITORY}/mini.gguf")
    assert not hub.requests


@pytest.mark.parametrize(
    ("variable", "below"), [("HF_HUB_CACHE", ""), ("HF_HOME", "hub"), ("XDG_CACHE_HOME", "huggingface/hub")]
)
def test_the_standard_variables_move_the_cache(hub, run, tmp_path, variable, below):
    path = run("pull", "owner/renamed@tag", "m.gguf", **{variable: "~/other"})
    assert Path(path).parents[3] == tmp_path / "other" / below
    assert (Path(path).parents[2] / "refs/tag").read_text() == hub.commit


def test_the_token_goes_only_to_the_hub(hub, run, cache):
    hub.token = "secret"
    assert "if it is private, set HF_TOKEN" in run("pull", REPOSITORY, "m.gguf", status=2)
    hub.requests = []
    run("pull", REPOSITORY, "m.gguf", HF_TOKEN="secret")
    (cache.parent / "token").write_text("secret\r\n")
    run("pull", REPOSITORY, SHARDS[0])
    seen = {(to_hub, headers["Authorization"]) for to_hub, _, _, headers in hub.requests}
    assert seen == {(True, "Bearer secret"), (False, None)}


def test_a_broken_connection_is_resumed(hub, run):
    hub.breaks_after = 40_000
    assert Path(run("pull", REPOSITORY, "m.gguf")).read_bytes() == hub.files["m.gguf"]
    assert hub.downloads() == [None, "bytes=40000-", "bytes=80000-"]


@pytest.mark.parametrize(
    ("ranges", "had", "asked"), [(True, 7, ["bytes=7-"]), (False, 7, ["bytes=7-"]), (True, None, [])]
)
def test_an_earlier_run_is_resumed(hub, run, blob, ranges, had, asked):
    hub.ranges = ranges
    blob.parent.mkdir(parents=True)
    blob.with_suffix(".incomplete").write_bytes(hub.files["m.gguf"][:had])
    assert Path(run("pull", REPOSITORY, "m.gguf")).read_bytes() == hub.files["m.gguf"]
    assert hub.downloads() == asked


@pytest.mark.parametrize("name", [SHARDS[0], CODEBOOKS])
def test_damaged_bytes_are_never_kept(hub, run, cache, name):
    hub.false_bytes[name] = bytes(100_000)
    assert "does not have the hub's checksum" in run("pull", REPOSITORY, SHARDS[0], status=1)
    assert not list(cache.glob(f"*/blobs/{hub.checksum(name)}*"))
    hub.false_bytes[name] = bytes(100_001)
    assert "than it announced" in run("pull", REPOSITORY, SHARDS[0], status=1)
    assert not list(cache.glob("*/snapshots"))


def test_it_waits_for_another_download_of_the_same_file(hub, tandem, environment, cache, blob):
    lock = cache / ".locks/models--owner--name" / f"{blob.name}.lock"
    lock.parent.mkdir(parents=True)
    with lock.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        pull = subprocess.Popen(
            [tandem, "pull", REPOSITORY, "m.gguf"], env=environment, stderr=subprocess.PIPE, text=True
        )
        assert "waiting for another download" in pull.stderr.readline()
        blob.write_bytes(hub.files["m.gguf"])
    pull.communicate()
    assert (pull.returncode, hub.downloads()) == (0, [])


def test_what_cannot_work_is_refused_before_a_download(hub, run):
    del hub.files[SHARDS[2]]
    for words, cause in [
        (["pull", REPOSITORY, SHARDS[0]], f"owner/name has no file {SHARDS[2]}"),
        (["pull", "owner/name@other", "m.gguf"], "has no revision other"),
        (["pull", "owner/absent", "m.gguf"], "shows no repository owner/absent"),
        (["pull", "name", "m.gguf"], "a repository is OWNER/NAME"),
        (["pull", REPOSITORY, "../m.gguf"], "is not the path of a file"),
        (["inspect", f"hf:{REPOSITORY}"], "is hf:OWNER/NAME/FILE"),
        (["inspect", f"hf:{REPOSITORY}/m.gguf.part00"], "is a raw piece"),
    ]:
        assert cause in run(*words, status=2)
    hub.false_headers = {"X-Linked-Size": 1 << 44}
    assert "make room, or set HF_HUB_CACHE" in run("pull", REPOSITORY, "m.gguf", status=2)
    hub.false_headers = {"X-Linked-Etag": "../elsewhere"}
    assert "lacks its commit, checksum or size" in run("pull", REPOSITORY, "m.gguf", status=1)
    assert not hub.downloads()


def test_the_program_starts_without_libcurl(tandem):
    assert "libcurl" not in subprocess.check_output(["ldd", tandem], text=True)
