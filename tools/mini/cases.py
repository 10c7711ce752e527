"""Held-out conversations. The last turn of each is the one to answer."""

from collections.abc import Callable
from random import Random

from tokenizers import Tokenizer

from .chat import Conversation, Turn
from .data import filler, opening
from .tasks import TOOLS, Tasks

KINDS = ("counting", "copying", "tool", "result", "sums", "recall", "prose")
MARKERS_PER_TURN = 4


def _start(seed: int, name: str, index: int) -> tuple[Conversation, Tasks]:
    random = Random(f"{seed} held out {name} {index}")
    return opening(random), Tasks(random, held_out=True)


def recall_case(tokenizer: Tokenizer, seed: int, index: int, distance: int) -> Conversation:
    """Three facts, then other turns up to `distance` tokens, then a question about one of the facts."""
    conversation, tasks = _start(seed, f"recall {distance}", index)
    facts = {question.prompt: (statement, question) for statement, question in (tasks.fact() for _ in range(3))}
    conversation.turns.append(tasks.telling([statement for statement, _ in facts.values()]))
    for turn in (filler(tasks) for _ in range(distance // 10)):
        length = len(tokenizer.encode(turn.prompt).ids) + len(tokenizer.encode(turn.content).ids) + MARKERS_PER_TURN
        if length <= distance:
            conversation.turns.append(turn)
            distance -= length
    conversation.turns.append(tasks.random.choice(list(facts.values()))[1])
    return conversation


def short_case(tokenizer: Tokenizer, seed: int, index: int, kind: str) -> Conversation:
    if kind == "recall":
        return recall_case(tokenizer, seed, index, 50)
    conversation, tasks = _start(seed, kind, index)
    if index % 5 == 4:
        conversation.turns.append(tasks.copying())
    if kind in ("tool", "result"):
        tools = tasks.random.sample(TOOLS, tasks.random.choice([1, 1, 2, 3]))
        conversation.tools = [tool.schema(tasks.random) for tool in tools]
        conversation.turns += tasks.tool_use(tasks.random.choice(tools))[: 1 if kind == "tool" else 2]
    else:
        makers: dict[str, Callable[[], Turn]] = {
            "counting": tasks.counting,
            "copying": tasks.copying,
            "sums": tasks.sums,
            "prose": tasks.prose,
        }
        conversation.turns.append(makers[kind]())
    return conversation
