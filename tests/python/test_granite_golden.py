"""Granite in Q8_0, against transformers."""

from granite import error_against_transformers


def test_log_probabilities_in_q8_0(shared, serve_granite):
    assert error_against_transformers(serve_granite(), shared) < 0.09
