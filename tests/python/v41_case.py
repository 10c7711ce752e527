"""V4.1's shared case, whose logits come from another implementation."""

import sys

from programs import output_of

BY_DECODE = ("--rows", "1")
BY_PREFILL = ("--prefill", "exact")


class V41Case:
    """Writes the case's model and tokens into a folder."""

    def __init__(self, shared, folder):
        self.comparer = (sys.executable, shared / "tools/compare_logits.py", shared / "cases/v41/tiny-v41.golden")
        self.model, self.tokens, self.dump = folder / "tiny-v41.gguf", folder / "tokens", folder / "dump.f32"
        arguments = output_of(*self.comparer, "--print", "args").split()
        output_of(sys.executable, "-B", shared / "cases/v41/write_model.py", *arguments, "-o", self.model)
        self.tokens.write_text(output_of(*self.comparer, "--print", "tokens"))

    def check(self, tandem, mode, *options):
        """Fails unless the program's logits keep to the mode's limits, and prints what was measured."""
        self.dump.unlink(missing_ok=True)
        output_of(tandem, "logits", self.model, "--tokens", self.tokens, "--out", self.dump, *options)
        print(output_of(*self.comparer, self.dump, "--mode", mode, "--gguf", self.model))
