"""`tandem qualify`: a run that passes, and each guard failing."""

import hashlib
import json
import shlex
import statistics
import subprocess
import sys
from pathlib import Path

import pytest

QUICK = ("--workload", "counting", "--context", "100", "--max-tokens", "12", "--warmups", "0", "--runs", "2")
QUICK_TEXT = "1, 2, 3, 4, "


@pytest.fixture
def qualify(tandem, tmp_path):
    def call(*options, out="out", fault=None, model="mini"):
        if fault:
            words = [sys.executable, str(Path(__file__).with_name("faulty_server.py")), fault, str(tandem)]
            (tmp_path / "server").write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
            (tmp_path / "server").chmod(0o755)
            options += ("--server", "./server")
        command = [tandem, "qualify", model, "--out", out, *options]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)

    return call


@pytest.fixture
def written(tmp_path):
    return lambda name, out="out": json.loads((tmp_path / out / name).read_text())


def test_mini_with_its_drafter_passes(qualify, written, tmp_path, tandem):
    result = qualify("--draft", "mini")
    assert result.returncode == 0, result.stderr

    summary = written("server-decode-summary.json")
    assert (summary["schema_version"], summary["warmup"], summary["runs"]) == (1, 2, 7)
    assert [group["workload"] for group in summary["groups"]] == ["counting", "code", "prose"]
    for group, client in zip(summary["groups"], written("decode-client.json")["groups"], strict=True):
        rates = [record["decoded_tokens"] / record["seconds"] for record in group["records"]]
        assert (group["target_context"], group["n"], group["completion_tokens"]) == (2048, 7, 128)
        assert group["server_decode_tok_s_median"] == pytest.approx(statistics.median(rates), abs=1e-3)
        assert group["server_decode_tok_s_weighted"] == pytest.approx(statistics.harmonic_mean(rates), abs=1e-3)
        assert group["routes_per_token"] == 4
        assert [request["kind"] for request in client["requests"]] == ["plain"] + 2 * ["warmup"] + 7 * ["measured"]
        assert {request["prompt_tokens"] for request in client["requests"]} == {2048}
        assert {hashlib.sha256(each["text"].encode()).hexdigest() for each in client["requests"]} == {group["sha256"]}

    manifest = written("manifest.json")
    hashes = {Path(file["path"]).name: file["sha256"] for file in manifest["files"]}
    assert manifest["passed"]
    assert hashes["tandem"] == hashlib.sha256(tandem.read_bytes()).hexdigest()
    assert {"mini.gguf", "mini-draft.gguf"} <= set(hashes)
    assert manifest["servers"][0]["arguments"][-2:] == ["--draft", "mini"]
    assert len(manifest["gates"]["memory_cycles"]) == 3
    assert len((tmp_path / "out/memory.csv").read_text().splitlines()) > 4
    assert "Tandem mini on" in (tmp_path / "out/server.log").read_text()
    report = (tmp_path / "out/report.html").read_text()
    assert report.count("<svg") >= 3
    assert not any(outside in report for outside in ("<script", "<link", " src=", "url("))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("short", "the reply is short: 11 of 12 tokens"),
        ("changed", "differs from plain decode"),
        ("miscount", "not the integers in order"),
        ("cut", "a stream ended before its last event"),
        ("leak", "the server's memory grew"),
        ("device_leak", "the device's memory grew"),
    ],
)
def test_each_guard_fails(qualify, written, tmp_path, fault, cause):
    result = qualify(*QUICK, fault=fault)
    assert result.returncode == 1
    assert cause in result.stderr.splitlines()[-1]
    assert cause in written("manifest.json")["failure"]
    assert '<span class="failed">' in (tmp_path / "out/report.html").read_text()


def test_an_expected_hash(qualify):
    right = hashlib.sha256(QUICK_TEXT.encode()).hexdigest()
    assert qualify(*QUICK, "--expect-sha256", right.upper(), "--draft", "mini", "--draft-width", "5").returncode == 0
    wrong = qualify(*QUICK, "--expect-sha256", "0" * 64, out="wrong")
    assert wrong.returncode == 1
    assert f"SHA-256 is {right}" in wrong.stderr


def test_a_tampered_table_fails_before_loading(qualify, written, tmp_path):
    table = (",".join(["1"] * 16) + "\n") * 4
    hotness = {"file": "routes.csv", "sha256": hashlib.sha256(table.encode()).hexdigest()}
    (tmp_path / "box.json").write_text(json.dumps({"version": 1, "hot_experts": 4, "hotness": hotness}))
    (tmp_path / "routes.csv").write_text(table)
    assert qualify(*QUICK, "--profile", "./box.json").returncode == 0
    assert hotness["sha256"] in [file["sha256"] for file in written("manifest.json")["files"]]

    (tmp_path / "routes.csv").write_text("2" + table[1:])
    result = qualify(*QUICK, "--profile", "./box.json", out="tampered")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "routes.csv" in result.stderr


def test_a_slow_first_step_inflates_only_the_clients_figure(qualify, written):
    assert qualify(*QUICK, fault="slow_first_step").returncode == 0
    group = written("server-decode-summary.json")["groups"][0]
    most_possible = 12 / 0.5
    assert group["server_decode_tok_s_max"] < most_possible < group["diagnostics"]["client_tok_s_median"]


def test_a_sweep_leaves_out_what_is_beyond_the_context(qualify, written):
    few = ("--sweep", "--max-tokens", "8", "--warmups", "0", "--runs", "1")
    result = qualify(*few, "--max-ctx", "2100")
    assert result.returncode == 0, result.stderr
    assert [group["target_context"] for group in written("server-decode-summary.json")["groups"]] == [2048, 2048]
    assert len(written("manifest.json")["notes"]) == 3

    nothing = qualify(*few, "--max-ctx", "1000", out="nothing")
    assert nothing.returncode == 1
    assert "nothing was measured" in nothing.stderr


def test_a_synthetic_model_is_compared_with_plain_decode_only(qualify, written):
    result = qualify(*QUICK, "--context", "300", "--draft", "synthetic", "--draft-width", "3", model="synthetic:tiny")
    assert result.returncode == 0, result.stderr
    assert "synthetic" in written("manifest.json")["notes"][0]


@pytest.mark.parametrize(("least", "exceeds"), [(1e9, True), (1e-3, False)])
def test_against_an_earlier_run(qualify, written, tmp_path, least, exceeds):
    rates = {f"server_decode_tok_s_{name}": 1e9 for name in ("median", "max")} | {"server_decode_tok_s_min": least}
    groups = [{"target_context": context, "n": 3} | rates for context in (4096, 100)]
    (tmp_path / "<old>").mkdir()
    (tmp_path / "<old>/server-decode-summary.json").write_text(json.dumps({"schema_version": 1, "groups": groups}))
    result = qualify(*QUICK, "--against", "<old>")
    assert ("exceeds the spread" if exceeds else "within the spread") in result.stdout
    assert [pair["exceeds_spread"] for pair in written("server-decode-summary.json")["comparison"]] == [exceeds]
    assert "<old>" not in (tmp_path / "out/report.html").read_text()


def test_tasks_are_scored_under_each_mode(qualify, written, tmp_path):
    sums = [
        {"question": "What is 47 + 38?", "answer": "47 + 38 = <<47+38=85>>85\n#### 85"},
        {"question": "Add 2 and 5.", "answer": "#### 1,007"},
    ]
    (tmp_path / "sums.jsonl").write_text("\ufeff" + "\r\n".join(map(json.dumps, sums)) + "\r\n\r\n")
    code = {"task_id": "HumanEval/0", "prompt": 'def one():\n    """Gives 1."""\n', "test": "", "entry_point": "one"}
    (tmp_path / "code.jsonl").write_text(json.dumps(code))
    result = qualify("--smoke", "sums.jsonl", "--smoke", "code.jsonl", "--effort", "low", "--max-tokens", "80")
    assert result.returncode == 0, result.stderr

    modes = written("smoke.json")["modes"]
    assert [server["status"]["prefill"] for server in written("manifest.json")["servers"]] == list(modes)
    assert list(modes) == ["exact", "dense", "sparse"]
    for name, mode in modes.items():
        assert [(record["expected"], record["right"]) for record in mode["records"][:2]] == [
            ("85", True),
            ("1007", False),
        ]
        assert list(written(f"completions-{name}.jsonl")) == ["task_id", "completion"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--workload", "poems"], "no workload 'poems'"),
        (["--context", "20"], "needs a prompt of at least"),
        (["--expect-sha256", "abc"], "64 hexadecimal digits"),
        (["--against", "absent"], "server-decode-summary.json"),
        (["--smoke", "bad.jsonl"], "bad.jsonl, line 2: answer is missing"),
        (["--draft", "absent.gguf"], "absent.gguf"),
        (["--out", "earlier"], "holds an earlier run"),
    ],
)
def test_bad_input_is_one_line(qualify, tmp_path, options, cause):
    (tmp_path / "bad.jsonl").write_text('\n{"question": "Why?"}\n')
    (tmp_path / "earlier").mkdir()
    (tmp_path / "earlier/manifest.json").touch()
    result = qualify(*options)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr


def test_what_the_server_refuses_is_bad_input(qualify):
    result = qualify(*QUICK, "--hot-experts", "99")
    assert result.returncode == 2
    assert "--hot-experts must be from 0" in result.stderr.splitlines()[-1]
