"""Writes held-out inputs for `tandem perplexity` and `tandem qualify --smoke`: python -m tools.mini.quality DIR"""

import argparse
import json
from pathlib import Path
from random import Random

from .chat import Conversation
from .tasks import Tasks

TURNS, SUMS, FACTS_BEFORE_A_LATE_SUM = 900, 100, 40


def conversation_text(tasks: Tasks) -> str:
    makers = [tasks.counting, tasks.copying, tasks.sums, tasks.prose]
    turns = [tasks.random.choice(makers)() for _ in range(TURNS)]
    return "".join(text for text, _ in Conversation(thinking=False, turns=turns).pieces())


def sum_lines(tasks: Tasks, facts: int) -> str:
    """In GSM8K's form. Facts before the question take it past the start of selection, where `dense` departs."""
    lines = []
    for _ in range(SUMS):
        turn = tasks.sums()
        question = " ".join([*(tasks.fact()[0] for _ in range(facts)), turn.prompt])
        total = turn.content.rpartition(" ")[2].rstrip(".")
        lines.append(json.dumps({"question": question, "answer": f"{turn.reasoning}\n#### {total}"}) + "\n")
    return "".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    tasks = Tasks(Random("quality"), held_out=True)
    (folder / "text.txt").write_text(conversation_text(tasks), encoding="utf-8")
    (folder / "sums.jsonl").write_text(sum_lines(tasks, 0))
    (folder / "late-sums.jsonl").write_text(sum_lines(tasks, FACTS_BEFORE_A_LATE_SUM))


if __name__ == "__main__":
    main()
