"""`tandem pull` and hf: names, against a hub on loopback."""

import fcntl
import json
import random
import re
import signal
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


def test_the_service_downloads_without_a_home_folder(run, environment, tmp_path):
    unit = (Path(__file__).parents[2] / "packaging/tandem.service").read_text().replace("%C", str(tmp_path))
    del environment["HOME"]
    path = run("pull", REPOSITORY, "m.gguf", **dict(re.findall(r"^Environment=(\w+)=(.*)", unit, re.MULTILINE)))
    assert Path(path).is_relative_to(tmp_path / "tandem")


def test_the_token_goes_only_to_the_hub(hub, run, cache):
    hub.token = "secret"
    assert "if it is private, set HF_TOKEN" in run("pull", REPOSITORY, "m.gguf", status=2)
    hub.requests = []
    run("pull", REPOSITORY, "m.gguf", HF_TOKEN="secret")
    (cache.parent / "token").write_text("secret\r\n")
    run("pull", REPOSITORY, SHARDS[0])
    seen = {(to_hub, headers["Authorization"]) for to_hub, _, _, headers in hub.requests}
    assert seen == {(True, "Bearer secret"), (False, None)}


def pull_log(tandem, environment, **variables):
    command = [tandem, "pull", REPOSITORY, "m.gguf"]
    return subprocess.run(command, env=environment | variables, capture_output=True, text=True, check=True).stderr


def tokens_sent(hub):
    return [headers["Authorization"] for *_, headers in hub.requests if headers["Authorization"]]


def test_a_stale_token_does_not_hide_a_public_repository(hub, tandem, environment, blob):
    assert pull_log(tandem, environment, HF_TOKEN="stale").count("the hub rejects your token") == 1
    assert blob.read_bytes() == hub.files["m.gguf"]
    assert tokens_sent(hub) == ["Bearer stale"]


def test_a_stale_token_is_blamed_for_a_private_repository(hub, run):
    hub.token = "secret"
    assert "check that your token can read it" in run("pull", REPOSITORY, "m.gguf", status=2, HF_TOKEN="stale")


def test_the_token_can_be_withheld(hub, run, cache):
    cache.parent.mkdir(parents=True)
    (cache.parent / "token").write_text("secret")
    run("pull", REPOSITORY, "m.gguf", HF_HUB_DISABLE_IMPLICIT_TOKEN="1")
    hub.token = "secret"
    refusal = run("pull", REPOSITORY, "m.gguf", status=2, HF_HUB_DISABLE_IMPLICIT_TOKEN="true", HF_TOKEN="secret")
    assert "unset HF_HUB_DISABLE_IMPLICIT_TOKEN" in refusal
    assert not tokens_sent(hub)
    run("pull", REPOSITORY, "m.gguf", HF_HUB_DISABLE_IMPLICIT_TOKEN="0")


@pytest.mark.parametrize("limited", [(True, "HEAD"), (True, "GET"), (False, "GET")])
def test_a_rate_limit_is_waited_out(hub, tandem, environment, blob, limited):
    hub.rate_limits = {limited: [{"Retry-After": 1}]}
    assert "limits the rate of requests; waiting 1 s" in pull_log(tandem, environment)
    assert blob.read_bytes() == hub.files["m.gguf"]


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": 600}, 600),
        ({"Retry-After": "Sun, 06 Nov 1994 08:53:00 GMT", "Date": "Sun, 06 Nov 1994 08:49:40 GMT"}, 200),
        ({"RateLimit": '"resolvers";r=0;t=255'}, 255),
        ({"RateLimit": '"day"; r=7; t=80000, "api"; t=300; r=0', "Retry-After": 100}, 300),
    ],
)
def test_the_wait_is_what_the_headers_ask_and_can_be_interrupted(hub, tandem, environment, headers, seconds):
    hub.rate_limits = {(True, "HEAD"): [headers]}
    command = [tandem, "pull", REPOSITORY, "m.gguf"]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as pull:
        line = pull.stderr.readline()
        pull.send_signal(signal.SIGINT)
        assert f"waiting {seconds} s" in line
        assert pull.wait(60) == 1
    assert len(hub.requests) == 1


def test_a_wait_that_no_header_gives_doubles(hub, tandem, environment):
    hub.rate_limits = {(True, "HEAD"): [{}, {"Retry-After": "soon", "RateLimit": ";r=0;t="}]}
    log = pull_log(tandem, environment).splitlines()
    assert [line.split("; ")[1] for line in log[:2]] == ["waiting 1 s", "waiting 2 s"]


def test_waiting_is_bounded(hub, run):
    for seconds in (601, 10**30):
        hub.rate_limits = {(False, "GET"): [{"Retry-After": seconds}]}
        assert "which is more than 600 s" in run("pull", REPOSITORY, "m.gguf", status=1)
    hub.rate_limits = {(True, "HEAD"): [{"Retry-After": "Sun, 06 Nov 1994 08:49:40 GMT"}] * 6}
    assert "after 5 waits" in run("pull", REPOSITORY, "m.gguf", status=1)


@pytest.mark.parametrize(
    ("revision", "in_a_name"),
    [("refs/pr/7", "refs/pr/7"), ("refs/convert/gguf", "refs/convert/gguf"), ("fix/q2/b", "fix%2Fq2%2fb")],
)
def test_a_revision_may_have_slashes(hub, run, environment, revision, in_a_name):
    hub.revisions = [revision]
    path = run("pull", f"hf:{REPOSITORY}@{in_a_name}/{SHARDS[0]}")
    assert run("pull", f"{REPOSITORY}@{revision}", SHARDS[0]) == path
    assert run("pull", f"{REPOSITORY}@{revision}", SHARDS[0], HF_HUB_OFFLINE="1") == path
    assert "so it is no safetensors checkpoint" in run("pull", f"hf:{REPOSITORY}@{in_a_name}", status=2)
    script = f"""
import huggingface_hub as client
print(client.hf_hub_download({REPOSITORY!r}, {SHARDS[0]!r}, revision={revision!r}, local_files_only=True), end="")
"""
    offline = environment | {"HF_HUB_OFFLINE": "1"}
    assert subprocess.check_output([sys.executable, "-c", script], env=offline, text=True) == path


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
        (["pull", "owner/name@refs/../x", "m.gguf"], "a repository is OWNER/NAME"),
        (["pull", "owner/name@%2Fx", "m.gguf"], "a repository is OWNER/NAME"),
        (["inspect", "hf:owner/name@refs/pr//m.gguf"], "a repository is OWNER/NAME"),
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
