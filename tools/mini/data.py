"""Strings turns into conversations, and packs conversations into rows of tokens."""

from random import Random

import numpy as np
from tokenizers import Tokenizer

from .chat import Conversation, Turn
from .tasks import TOOLS, Tasks
from .words import expand, phrase

CHARACTERS_PER_TOKEN = 2.4
SYSTEM_PROMPT = "[You are a [helpful|friendly|careful] assistant.|Be brief.|You are Tandem mini.|{text}.]"

# Prose is mostly chance, so its gradient is mostly noise. A recalled fact is a single token among thousands.
PROMPT_WEIGHT = 0.03
REPLY_WEIGHTS = {"prose": 0.3, "talk": 0.3, "recall": 4.0}


def filler(tasks: Tasks) -> Turn:
    """A turn that needs nothing from earlier ones."""
    makers = [tasks.counting, tasks.copying, tasks.sums, tasks.prose, tasks.small_talk]
    return tasks.random.choices(makers, weights=[4, 8, 4, 1, 1.5])[0]()


def estimate_tokens(turn: Turn) -> float:
    return 4 + (len(turn.prompt_text()) + len(turn.answer())) / CHARACTERS_PER_TOKEN


def opening(random: Random) -> Conversation:
    system = expand(random, SYSTEM_PROMPT, text=phrase(random, 12)) if random.random() < 0.15 else ""
    return Conversation(thinking=random.random() < 0.5, system=system)


def make_conversation(tasks: Tasks, length: float, tool_share: float, asked: set[str]) -> Conversation:
    """About `length` tokens of turns. `asked` keeps the facts of one row from contradicting each other."""
    random = tasks.random
    conversation = opening(random)
    tools = random.sample(TOOLS, random.choice([1, 1, 2, 3, 5])) if random.random() < tool_share else []
    conversation.tools = [tool.schema(random) for tool in tools]
    fact_share = random.choice([0.05, 0.3, 0.7]) if length > 30 else 0.05
    questions: list[tuple[float, Turn]] = []  # each with the position at which it is due
    position = 0.0
    while position < length or questions:
        questions.sort(key=lambda question: -question[0])
        if questions and questions[-1][0] <= position:
            turns = [questions.pop()[1]]
        elif tools and random.random() < (0.4 if conversation.turns else 0.8):
            turns = tasks.tool_use(random.choice(tools))
        elif random.random() < fact_share:
            statements = []
            for statement, question in (tasks.fact() for _ in range(random.randint(1, 3))):
                if question.prompt not in asked:
                    asked.add(question.prompt)
                    statements.append(statement)
                    questions.append((random.uniform(position, length), question))
            turns = [tasks.telling(statements)] if statements else []
        else:
            turns = [filler(tasks)]
        conversation.turns += turns
        position += sum(map(estimate_tokens, turns))
    return conversation


def make_row(tokenizer: Tokenizer, random: Random, length: int) -> tuple[list[int], list[float]]:
    """Tokens, and each one's weight in the loss."""
    tasks, asked = Tasks(random, held_out=False), set[str]()
    tokens: list[int] = []
    weights: list[float] = []
    while len(tokens) < length:
        room = length - len(tokens)
        wanted = room * random.uniform(0.5, 0.95) if random.random() < length / 1000 else random.choice([1, 1, 60])
        tool_share = 0.3 if room > 450 else 0.0  # the tools block alone takes about 300 tokens
        for text, kind in make_conversation(tasks, wanted, tool_share, asked).pieces():
            ids = tokenizer.encode(text).ids
            tokens += ids
            weights += [REPLY_WEIGHTS.get(kind, 1.0) if kind else PROMPT_WEIGHT] * len(ids)
    return tokens[:length], weights[:length]


def make_batch(tokenizer: Tokenizer, random: Random, rows: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Two arrays of [rows, length + 1]: the last token is only a label."""
    tokens, weights = zip(*(make_row(tokenizer, random, length + 1) for _ in range(rows)), strict=True)
    return np.array(tokens, np.int64), np.array(weights, np.float32)
