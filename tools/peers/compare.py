#!/usr/bin/env python3
"""Measures Tandem beside ds4, all on the GPU, and beside ik_llama.cpp, with part of the experts on the CPU.

Options that it does not know go to `tandem bench`. The status is 1 if a run failed; the others' results are kept.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from chart import svg
from programs import DS4_GROWTH, Call, Programs
from results import PREFILL_MODES, Figures, Result, Run, Workload, format_rate
from table import markdown


def execute(command: list[str], output: Path, log: Path, time_limit: float) -> str:
    """Returns what went wrong, if anything."""
    with output.open("wb") as out, log.open("wb") as err:
        try:
            done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=out, stderr=err, timeout=time_limit)
        except subprocess.TimeoutExpired:
            return f"passed the time limit of {time_limit:g} s"
        except OSError as error:
            return f"could not be started: {error.strerror}"
    if done.returncode == 0:
        return ""
    how = f"ended with status {done.returncode}" if done.returncode > 0 else f"was killed by signal {-done.returncode}"
    last_line = log.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-1:]
    return ": ".join([how, *last_line])[:200]


def measure(name: str, call: Call, arguments: argparse.Namespace) -> Run:
    output, log = (arguments.out / "raw" / f"{name}.{stream}" for stream in ("out", "log"))
    start = time.monotonic()
    failure = execute(call.command, output, log, arguments.time_limit)
    seconds = round(time.monotonic() - start, 1)
    try:
        figures = call.read(output.read_text(encoding="utf-8", errors="replace"))
    except (ValueError, KeyError, TypeError) as error:
        figures = Figures()
        failure = failure or f"gave a report that cannot be used: {error}"
    if figures.prefill_tok_s is None or (call.decodes and figures.decode_tok_s is None):
        failure = failure or "gave a report that lacks a figure"
    return Run(Path(arguments.model).name, call.command, seconds, figures, failure)


def plan(programs: Programs, arguments: argparse.Namespace, options: list[str], scratch: Path) -> dict[str, Call]:
    def tandem(setting: str) -> dict[str, Call]:
        program, split = arguments.program.absolute(), setting == "split"
        return {f"{setting}-{mode}": programs.tandem(program, mode, split, options) for mode in PREFILL_MODES}

    calls = tandem("gpu")
    if arguments.ds4:
        calls["ds4"] = programs.ds4(arguments.ds4.absolute(), scratch)
    calls |= tandem("split")
    if arguments.ik_llama:
        calls["ik-llama"] = programs.ik_llama(arguments.ik_llama.absolute())
    return calls


def draw(result: Result, folder: Path) -> None:
    (folder / "table.md").write_text(markdown(result), encoding="utf-8")
    (folder / "chart.svg").write_text(svg(result), encoding="utf-8")


def load(parser: argparse.ArgumentParser, path: Path) -> Result:
    try:
        return Result.load(path)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        parser.error(f"cannot read a result from {path}: {error}")


def compare(parser: argparse.ArgumentParser, arguments: argparse.Namespace, engine_options: list[str]) -> Result:
    if not arguments.program:
        parser.error("give a model and the path of tandem, or --redraw")
    if not 0 < arguments.depth <= arguments.prompt or arguments.depth % DS4_GROWTH != 0:
        parser.error(f"--depth must be a positive multiple of {DS4_GROWTH}, and no more than --prompt")
    if arguments.steps < 2:
        parser.error("--steps must be 2 or more")
    work = Workload(arguments.depth, arguments.prompt, arguments.device_memory, arguments.threads, arguments.cpu_layers)
    kept = arguments.out / "result.json"
    result = load(parser, kept) if arguments.only and kept.exists() else Result(work)
    if result.workload != work:
        parser.error(f"{kept} is for another workload: {result.workload}")

    with tempfile.TemporaryDirectory() as scratch:
        calls = plan(Programs(arguments.model, work, arguments.steps), arguments, engine_options, Path(scratch))
        names = arguments.only.split(",") if arguments.only else list(calls)
        if unknown := [name for name in names if name not in calls]:
            parser.error(f"there is no run {unknown[0]}; the programs given have {', '.join(calls)}")
        (arguments.out / "raw").mkdir(parents=True, exist_ok=True)
        for name in names:
            run = result.runs[name] = measure(name, calls[name], arguments)
            result.save(kept)
            draw(result, arguments.out)
            rates = f"decode {format_rate(run.figures.decode_tok_s)}, prefill {format_rate(run.figures.prefill_tok_s)}"
            print(f"{name} ({run.seconds:.0f} s): {run.failure or rates}", file=sys.stderr)
    return result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model", nargs="?", help="a GGUF file")
    parser.add_argument("program", nargs="?", type=Path, help="the path of tandem")
    parser.add_argument("--ds4", type=Path, metavar="PATH", help="the path of ds4-bench")
    parser.add_argument("--ik-llama", type=Path, metavar="PATH", help="the path of ik_llama.cpp's llama-bench")
    parser.add_argument("--out", type=Path, required=True, help="for result.json, table.md, chart.svg and raw/")
    parser.add_argument("--only", metavar="RUN,...", help="makes these runs, and keeps the others that --out holds")
    parser.add_argument("--redraw", action="store_true", help="makes the table and the chart from result.json alone")
    parser.add_argument("--depth", type=int, default=2048, help="tokens before the decode")
    parser.add_argument("--prompt", type=int, default=8192, help="tokens of the prefill")
    parser.add_argument("--steps", type=int, default=48, help="tokens in a run of decode")
    parser.add_argument("--device-memory", default="32GiB", help="Tandem's budget beside ik_llama.cpp")
    parser.add_argument("--cpu-layers", type=int, default=31, help="ik_llama.cpp's --n-cpu-moe, to match that budget")
    parser.add_argument("--threads", type=int, default=16, help="for the experts on the CPU")
    parser.add_argument("--time-limit", type=float, default=300, help="seconds for each run, with its loading")
    arguments, engine_options = parser.parse_known_args()
    if arguments.redraw:
        result = load(parser, arguments.out / "result.json")
        draw(result, arguments.out)
    else:
        result = compare(parser, arguments, engine_options)
    print(markdown(result), end="")
    return int(not arguments.redraw and any(run.failure for run in result.runs.values()))


if __name__ == "__main__":
    sys.exit(main())
