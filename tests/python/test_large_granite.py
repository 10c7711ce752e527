"""Granite in BF16, against transformers."""

import subprocess

from granite import error_against_transformers


def test_log_probabilities_in_bf16(shared, tandem, granite, serve_granite, tmp_path):
    file = tmp_path / "granite-bf16.gguf"
    try:
        subprocess.run([tandem, "convert", granite, "-o", file, "--type", "bf16"], check=True)
        assert error_against_transformers(serve_granite(model=str(file)), shared) < 0.02
    finally:
        file.unlink(missing_ok=True)  # pytest would keep its 2.7 GB
