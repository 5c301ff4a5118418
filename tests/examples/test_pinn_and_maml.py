"""The examples of function transforms, on few steps."""

import re
import runpy
import sys
from pathlib import Path


def last_figures(name, steps, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, "--steps", str(steps)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / name), run_name="__main__")
    return [float(each) for each in re.findall(r"\d+\.\d+", capsys.readouterr().out.splitlines()[-1])]


def test_pinn_finds_the_known_solution(monkeypatch, capsys):
    (largest_error,) = last_figures("pinn.py", 200, monkeypatch, capsys)
    assert largest_error < 0.02  # the rod cools by up to 0.63


def test_maml_learns_to_adapt_in_one_step(monkeypatch, capsys):
    before, after = last_figures("maml.py", 500, monkeypatch, capsys)
    assert after < 0.6 * before and after < 2  # no single curve does better than about 3
