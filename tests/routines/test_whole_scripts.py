"""Whole scripts print the same with only their import changed."""

import sys
from pathlib import Path

import pytest

import lazyarr as la

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    "command",
    ["lid_driven_cavity.py --cells 130 --steps 4 --sweeps 3", "spectral_line_mcmc.py --pixels 2000 --steps 30"],
)
def test_same_output_as_with_numpy(command, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", command.split())
    source, outputs = (EXAMPLES / sys.argv[0]).read_text(), []
    with la.config(eager_size=16384), la.profile() as profile:
        for module in ("numpy", "lazyarr"):
            exec(source.replace("import lazyarr as np", f"import {module} as np"), {"__name__": "__main__"})
            outputs.append(capsys.readouterr().out)
    assert (profile.launches or profile.unfused) and outputs[0].count("\n") > 10
    assert outputs[1] == outputs[0]
