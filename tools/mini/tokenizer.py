"""A small byte-level BPE vocabulary, with DeepSeek's pre-tokenizer and control tokens."""

import re
from collections.abc import Iterator
from random import Random

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

from . import chat
from .data import make_conversation
from .shape import MASK_TOKEN, VOCABULARY
from .tasks import Tasks

MASK = "<｜mask｜>"
CONTROL_TOKENS = [chat.BOS, chat.EOS, "<｜▁pad▁｜>", MASK, chat.USER, chat.ASSISTANT]
MARKUP_TOKENS = [chat.THINK_OPEN, chat.THINK_CLOSE, chat.DSML]
SPLITS = (
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u30ff]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
    r"| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
)


def _corpus(seed: int) -> Iterator[str]:
    # Digits are left out so that none merge: counting and sums are learned digit by digit.
    unmerged = re.compile("|".join([r"\d+", *map(re.escape, CONTROL_TOKENS + MARKUP_TOKENS)]))
    tasks = Tasks(Random(f"{seed} vocabulary"), held_out=False)
    for _ in range(2000):
        for text, _kind in make_conversation(tasks, 400, 0.3, set()).pieces():
            yield from unmerged.split(text)


def train_tokenizer(seed: int) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in SPLITS]
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*splits, to_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=CONTROL_TOKENS + MARKUP_TOKENS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(_corpus(seed), trainer)
    assert tokenizer.get_vocab_size() == VOCABULARY and tokenizer.token_to_id(MASK) == MASK_TOKEN
    return tokenizer
