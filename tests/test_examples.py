"""The examples run from any directory, and check their own results."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_black_scholes_agrees_with_numpy_and_prints_its_speed_up(tmp_path):
    command = [sys.executable, ROOT / "examples" / "black_scholes.py", "--options", "100000"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "100,000 options agree" in done.stdout
    assert re.search(r"Speed-up +\d+\.\dx", done.stdout)
