"""tools/peers/compare.py, with stand-ins that print reports in the forms of the real programs."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

COMPARE = Path(__file__).resolve().parents[2] / "tools/peers/compare.py"

TANDEM = """
split = "--device-memory" in sys.argv
prefill = (6000 if split else 7000) + (1500 if option("--prefill") == "sparse" else 0)
results = [
    {"context": n, "decode_tok_s": (70 if split else 160) * 2048 / n, "prefill_tok_s": prefill * n / 8192}
    for n in map(int, option("--context").split(","))
]
print(json.dumps({"device_name": "A <GPU>", "synthetic": True, "results": results} | more))
"""

DS4_LINES = [
    "ctx_tokens,prefill_tokens,prefill_tps,gen_tokens,gen_tps,gen_first_ms,gen_steady_tokens,gen_steady_tps,kvcache_bytes",
    "256,256,90.00,48,50.00,300.000,47,70.00,1000",
    "2048,1792,896.00,48,60.00,20.000,47,64.00,2000",
    "8192,6144,3072.00,48,40.00,25.000,47,45.00,0",
]


def ik_test(prompt, generated, samples):
    fields = {"build_commit": "0", "override_tensor": "blk\\.0\\.(ffn)=CPU", "n_prompt": prompt, "n_gen": generated}
    return json.dumps(fields | {"avg_ts": 1, "samples_ns": [1, 1], "samples_ts": samples}, indent=2)


IK_LINES = ["[", "a message", ik_test(8192, 0, [900, 1200]) + "another", ",", ik_test(2048, 48, [14, 13]), "]"]


def printing(lines):
    return f"print(*{lines!r}, sep='\\n', flush=True)\n"


class Comparison:
    def __init__(self, folder):
        self.folder, self.out = folder, folder / "out"
        self.fake("tandem", "more = {}" + TANDEM)
        self.fake("ds4", "assert len(open(option('--prompt-file')).read().split()) >= 8192\n" + printing(DS4_LINES))
        self.fake("ik", printing(IK_LINES))

    def fake(self, name, body):
        start = f"#!{sys.executable}\nimport json, os, sys, time\noption = lambda o: sys.argv[sys.argv.index(o) + 1]\n"
        (self.folder / name).write_text(start + body)
        (self.folder / name).chmod(0o755)

    def call(self, *arguments):
        command = [sys.executable, COMPARE, *arguments, "--out", self.out]
        return subprocess.run(command, cwd=self.folder, capture_output=True, encoding="utf-8")

    def run(self, *options, model="full.gguf"):
        return self.call(model, "tandem", "--ds4", "ds4", "--ik-llama", "ik", *options)

    def runs(self):
        return json.loads((self.out / "result.json").read_text())["runs"]

    def drawings(self):
        return [(self.out / name).read_text(encoding="utf-8") for name in ("table.md", "chart.svg")]


@pytest.fixture
def comparison(tmp_path):
    return Comparison(tmp_path)


def test_the_table_and_the_chart_have_the_ratios(comparison):
    done = comparison.run()
    table, chart = comparison.drawings()
    assert (done.returncode, done.stdout) == (0, table)
    assert [line for line in table.splitlines() if line and "---" not in line] == [
        "Tokens a second with full.gguf (synthetic weights) on A <GPU>.",
        "| All on the GPU | Tandem | ds4 | Ratio |",
        "| Decode at 2K | 160.0 | 64.0 | 2.50× |",
        "| Prefill at 8K, `exact` | 7,000 | 1,984 | 3.53× |",
        "| Prefill at 8K, `sparse` | 8,500 | 1,984 | 4.28× |",
        "| 32 GiB of the GPU and 16 threads | Tandem | ik_llama.cpp | Ratio |",
        "| Decode at 2K | 70.0 | 14.0 | 5.00× |",
        "| Prefill at 8K, `exact` | 6,000 | 1,200 | 5.00× |",
        "| Prefill at 8K, `sparse` | 7,500 | 1,200 | 6.25× |",
    ]
    drawing = ElementTree.fromstring(chart)
    assert {"160.0 (2.50×)", "7,500 (6.25×)", "1,200"} <= set(drawing.itertext())
    _, ours, theirs, *_ = (float(bar.get("width")) for bar in drawing.findall("{*}rect"))
    assert ours / theirs == pytest.approx(2.5)
    assert (comparison.out / "raw/ds4.out").read_text().splitlines() == DS4_LINES
    assert "-m full.gguf --n-cpu-moe 31 -t 16" in " ".join(comparison.runs()["ik-llama"]["command"])


def test_the_result_alone_gives_them_again(comparison, tmp_path):
    comparison.fake("ds4", "sys.exit(3)")
    comparison.run()
    drawings, result = comparison.drawings(), comparison.out / "result.json"
    comparison.out = tmp_path / "again"
    comparison.out.mkdir()
    result.rename(comparison.out / "result.json")
    assert comparison.call("--redraw").returncode == 0
    assert comparison.drawings() == drawings


def test_a_result_of_another_version_is_refused(comparison):
    comparison.run()
    result = comparison.out / "result.json"
    result.write_text(json.dumps(json.loads(result.read_text()) | {"version": 2}))
    done = comparison.call("--redraw")
    assert done.returncode == 2
    assert "its version is 2" in done.stderr


@pytest.mark.parametrize(
    ("body", "failure"),
    [
        ("sys.exit('loading\\nout of memory')", "ended with status 1: out of memory"),
        ("os.kill(os.getpid(), 9)", "was killed by signal 9"),
        ("sys.stdout.buffer.write(b'\\xff')", "gave a report that lacks a figure"),
        (printing([DS4_LINES[0], "2048,1792,nan,48,nan,0,47,nan,0"]), "gave a report that cannot be used: a rate of"),
        (printing([DS4_LINES[0], "2048,17"]), "gave a report that cannot be used"),
        (None, "could not be started"),
    ],
)
def test_a_failure_takes_one_line_and_loses_nothing_else(comparison, body, failure):
    if body:
        comparison.fake("ds4", body)
    else:
        (comparison.folder / "ds4").unlink()
    done = comparison.run()
    assert done.returncode == 1
    assert done.stdout.splitlines()[-1].startswith(f"- `ds4` {failure}")
    assert "| Decode at 2K | 160.0 | – | – |" in done.stdout
    assert "| Decode at 2K | 70.0 | 14.0 | 5.00× |" in done.stdout
    assert "not measured" in comparison.drawings()[1]


def test_a_peer_past_the_time_limit_keeps_what_it_printed(comparison):
    comparison.fake("ik", printing(IK_LINES[:3]) + "time.sleep(600)")
    done = comparison.run("--only", "ik-llama", "--time-limit", "3")
    assert "- `ik-llama` passed the time limit of 3 s" in done.stdout
    assert "| Prefill at 8K, `exact` | – | 1,200 | – |" in done.stdout


def test_two_owners_do_not_pass_for_all_on_the_gpu(comparison):
    comparison.fake("tandem", "more = {'second_owner': {}}" + TANDEM)
    comparison.run()
    failures = {name: run["failure"] for name, run in comparison.runs().items() if run["failure"]}
    assert list(failures) == ["gpu-exact", "gpu-sparse"]
    assert failures["gpu-exact"].endswith("the model does not fit the GPU")


def test_runs_can_be_added_to_a_result(comparison):
    assert "All on the GPU" not in comparison.run("--only", "ik-llama").stdout
    done = comparison.run("--only", "split-exact", model="synthetic:full")
    assert "with full.gguf, synthetic:full" in done.stdout
    assert "| Decode at 2K | 70.0 | 14.0 | 5.00× |" in done.stdout
    assert comparison.run("--only", "ds4", "--prompt", "4096").returncode == 2
    assert list(comparison.runs()) == ["ik-llama", "split-exact"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["full.gguf"],
        ["--redraw"],
        ["full.gguf", "tandem", "--only", "ds4"],
        ["full.gguf", "tandem", "--depth", "9000"],
        ["full.gguf", "tandem", "--steps", "1"],
    ],
)
def test_bad_usage_runs_nothing(comparison, arguments):
    assert comparison.call(*arguments).returncode == 2
    assert not comparison.out.exists()


def test_the_real_tandem_is_understood(comparison, tandem):
    sizes = ["--depth", "16", "--prompt", "32", "--steps", "2", "--threads", "1", "--device-memory", "1GiB"]
    done = comparison.call("mini", tandem, *sizes, "--device", "cpu")
    assert done.returncode == 0, done.stdout
    assert comparison.runs()["split-exact"]["figures"]["decode_tok_s"] > 0
