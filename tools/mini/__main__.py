"""Makes mini, its drafter and their test data, then measures them: python -m tools.mini --engine PATH"""

import argparse
from pathlib import Path

import torch
from tokenizers import Tokenizer

from .evaluation import Engine, evaluate
from .export import export, read_weights
from .fixtures import oracle_tokens, write_oracle, write_prompts
from .tokenizer import train_tokenizer
from .training import Budget, train

STAGES = ("vocabulary", "train", "export", "fixtures", "evaluate")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES, help="what to run")
    parser.add_argument("--seed", type=int, default=1, help="of the data and the initial weights")
    parser.add_argument("--steps", type=int, default=4000, help="of training")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="shortens the schedule to fit this time")
    parser.add_argument("--batch-tokens", type=int, default=16384, help="a power of two, 128 or more")
    parser.add_argument("--work", type=Path, default=Path("build/mini"), help="for the tokenizer and the checkpoint")
    parser.add_argument("--root", type=Path, default=Path("."), help="gets models/ and tests/mini/data/")
    parser.add_argument("--engine", type=Path, default=Path("tandem"), help="the program to evaluate with")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    stages, seed, data = options.stages, options.seed, options.root / "tests/mini/data"
    vocabulary, checkpoint = options.work / "tokenizer.json", options.work / "checkpoint.pt"
    target, drafter = options.root / "models/mini.gguf", options.root / "models/mini-draft.gguf"
    options.work.mkdir(parents=True, exist_ok=True)
    if "vocabulary" in stages:
        train_tokenizer(seed).save(str(vocabulary))
    if "train" in stages:
        torch.save(train(vocabulary, seed, Budget(options.steps, options.seconds, options.batch_tokens)), checkpoint)
    tokenizer = Tokenizer.from_file(str(vocabulary))
    if "export" in stages:
        target.parent.mkdir(parents=True, exist_ok=True)
        export(torch.load(checkpoint), tokenizer, target, drafter)
    if "fixtures" in stages:
        data.mkdir(parents=True, exist_ok=True)
        write_prompts(data / "prompts.jsonl", tokenizer, seed)
        write_oracle(data / "oracle.gguf", read_weights(target), read_weights(drafter), oracle_tokens(tokenizer, seed))
    if "evaluate" in stages:
        evaluate(Engine(options.engine, target, tokenizer), read_weights(target), read_weights(drafter), seed)


if __name__ == "__main__":
    main()
