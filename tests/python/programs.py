"""Runs programs that must succeed."""

import subprocess


def output_of(*command, **how):
    """Gives the standard output. `how` holds further arguments of `subprocess.run`."""
    result = subprocess.run(command, capture_output=True, text=True, check=False, **how)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
