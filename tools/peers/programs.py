"""How each engine's benchmark is called, and how its report is read.

A reader raises ValueError, KeyError or TypeError on a report that it cannot use.
"""

import csv
import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path
from random import Random

from results import Figures, Workload

DS4_GROWTH = 8  # the factor by which the context grows from one row of ds4's report to the next
IK_BATCH = 4096  # tokens of prefill for each time that the CPU's experts cross the link
REPEATS = 2  # the fewest that leave one run warm


@dataclass(frozen=True)
class Call:
    command: list[str]
    read: Callable[[str], Figures]  # parses standard output
    decodes: bool = True


def _rate(value: str | float) -> float:
    rate = float(value)
    if not 0 < rate < math.inf:
        raise ValueError(f"a rate of {value}")
    return rate


@dataclass(frozen=True)
class Programs:
    model: str
    workload: Workload
    steps: int  # in a run of decode

    def tandem(self, program: Path, mode: str, split: bool, engine_options: list[str]) -> Call:
        work = self.workload
        decodes = mode == "exact"  # the mode changes only prefill
        contexts = f"{work.depth},{work.prompt}" if decodes else str(work.prompt)
        command = [str(program), "bench", self.model, "--json", "--prefill", mode, "--context", contexts]
        command += ["--repeats", str(REPEATS), "--steps", str(self.steps if decodes else 1)]
        if split:
            command += ["--device-memory", work.device_memory, "--threads", str(work.threads)]

        def read(output: str) -> Figures:
            report = json.loads(output)
            if not split and "second_owner" in report:
                raise ValueError("the model does not fit the GPU")
            results = {result["context"]: result for result in report["results"]}
            decode = _rate(results[work.depth]["decode_tok_s"]) if decodes else None
            prefill = _rate(results[work.prompt]["prefill_tok_s"])
            return Figures(decode, prefill, report["device_name"], report["synthetic"])

        return Call(command + engine_options, read, decodes)

    def ds4(self, program: Path, scratch: Path) -> Call:
        """ds4-bench has no warm-up. It extends one context in stages, and times each stage's prefill and then decode.

        So a short first stage is the warm-up, the second ends at the depth of decode, and the rate of prefill is that
        of all stages but the first.
        """
        work = self.workload
        random = Random(1)
        words = ("".join(random.choices("etaoinshrdlcumwf", k=3)) for _ in range(work.prompt))  # a token or more each
        text = scratch / "prompt.txt"
        text.write_text(" ".join(words), encoding="utf-8")
        command = [str(program), "--model", self.model, "--prompt-file", str(text), "--gen-tokens", str(self.steps)]
        command += ["--ctx-start", str(work.depth // DS4_GROWTH), "--step-mul", str(DS4_GROWTH)]
        command += ["--ctx-max", str(work.prompt)]

        def read(output: str) -> Figures:
            lines = dropwhile(lambda line: not line.startswith("ctx_tokens,"), output.splitlines())
            stages = {int(row["ctx_tokens"]): row for row in csv.DictReader(lines)}
            figures = Figures()
            if work.depth in stages:
                figures.decode_tok_s = _rate(stages[work.depth]["gen_steady_tps"])
            if work.prompt in stages:
                warm = [(int(row["prefill_tokens"]), _rate(row["prefill_tps"])) for row in list(stages.values())[1:]]
                seconds = sum(tokens / rate for tokens, rate in warm)
                figures.prefill_tok_s = sum(tokens for tokens, _ in warm) / seconds
            return figures

        return Call(command, read)

    def ik_llama(self, program: Path) -> Call:
        """llama-bench warms up with one token only, so the best run counts, not the mean."""
        work = self.workload
        command = [str(program), "-m", self.model, "--n-cpu-moe", str(work.cpu_layers), "-t", str(work.threads)]
        command += ["-b", str(IK_BATCH), "-ub", str(IK_BATCH), "-p", str(work.prompt), "-n", "0"]
        command += ["-gp", f"{work.depth},{self.steps}", "-r", str(REPEATS), "-o", "json", "-v"]

        def read(output: str) -> Figures:
            # The tests are read one by one, since messages come between them and a run that dies leaves the list open.
            tests = map(json.loads, re.findall(r'\{\s*"build_commit".*?"samples_ts":[^}]*\}', output, re.DOTALL))
            best = {(test["n_prompt"], test["n_gen"]): max(map(_rate, test["samples_ts"])) for test in tests}
            return Figures(best.get((work.depth, self.steps)), best.get((work.prompt, 0)))

        return Call(command, read)
