"""What a comparison measured, as it is kept in JSON, and how its runs pair up."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

PREFILL_MODES = ("exact", "sparse")
VERSION = 1  # of the format of result.json


@dataclass(frozen=True)
class Workload:
    depth: int  # tokens before the decode
    prompt: int  # tokens of the prefill
    device_memory: str  # Tandem's budget beside the CPU
    threads: int
    cpu_layers: int  # layers whose experts ik_llama.cpp leaves to the CPU, which stands in for a budget


@dataclass
class Figures:
    """What one run measured. A report that was cut short leaves some figures out."""

    decode_tok_s: float | None = None
    prefill_tok_s: float | None = None
    device: str = ""
    synthetic: bool = False


@dataclass
class Run:
    model: str
    command: list[str]
    seconds: float
    figures: Figures
    failure: str = ""  # one line


@dataclass(frozen=True)
class Measure:
    """One peer's figure beside Tandem's, which has one for each mode of prefill and one with no name for decode."""

    title: str
    peer_name: str
    peer: float | None
    tandem: dict[str, float | None]

    def ratio(self, mode: str) -> float | None:
        ours = self.tandem[mode]
        return ours / self.peer if ours and self.peer else None


@dataclass
class Result:
    workload: Workload
    runs: dict[str, Run] = field(default_factory=dict)

    @staticmethod
    def load(path: Path) -> "Result":
        kept = json.loads(path.read_text(encoding="utf-8"))
        if kept["version"] != VERSION:
            raise ValueError(f"its version is {kept['version']}, and this script reads {VERSION}")
        runs = {name: Run(**run | {"figures": Figures(**run["figures"])}) for name, run in kept["runs"].items()}
        return Result(Workload(**kept["workload"]), runs)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"version": VERSION} | asdict(self), indent=2) + "\n", encoding="utf-8")

    def settings(self) -> dict[str, list[Measure]]:
        """The measures of each hardware setting that has any run, by the setting's title."""
        budget = re.sub(r"(?<=\d)(?=[A-Z])", " ", self.workload.device_memory)
        split = f"{budget} of the GPU and {self.workload.threads} threads"
        pairs = [("All on the GPU", "gpu", "ds4", "ds4"), (split, "split", "ik-llama", "ik_llama.cpp")]
        return {
            title: self._measures(setting, peer, peer_name)
            for title, setting, peer, peer_name in pairs
            if any(name == peer or name.startswith(setting) for name in self.runs)
        }

    def caption(self) -> str:
        """Names the models and devices. Runs that were added later may have had others."""
        runs = self.runs.values()
        text = ", ".join(dict.fromkeys(run.model for run in runs))
        if any(run.figures.synthetic for run in runs):
            text += " (synthetic weights)"
        devices = ", ".join(dict.fromkeys(run.figures.device for run in runs if run.figures.device))
        return f"Tokens a second with {text}" + (f" on {devices}" if devices else "")

    def _figures(self, name: str) -> Figures:
        return self.runs[name].figures if name in self.runs else Figures()

    def _measures(self, setting: str, peer: str, peer_name: str) -> list[Measure]:
        theirs = self._figures(peer)
        ours = {mode: self._figures(f"{setting}-{mode}") for mode in PREFILL_MODES}
        prefills = {mode: figures.prefill_tok_s for mode, figures in ours.items()}
        decode = {"": ours["exact"].decode_tok_s}
        return [
            Measure(f"Decode at {format_tokens(self.workload.depth)}", peer_name, theirs.decode_tok_s, decode),
            Measure(f"Prefill at {format_tokens(self.workload.prompt)}", peer_name, theirs.prefill_tok_s, prefills),
        ]


def format_tokens(count: int) -> str:
    return f"{count // 1024}K" if count % 1024 == 0 else str(count)


def format_rate(rate: float | None) -> str:
    if rate is None:
        return "–"
    return f"{rate:,.0f}" if rate >= 1000 else f"{rate:.1f}"


def format_ratio(ratio: float | None) -> str:
    return "–" if ratio is None else f"{ratio:.2f}×"
