"""Each script in programs/ and companions/ prints under the runner what it prints on PyTorch, up to rounding."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = [each for name in ("programs", "companions") for each in sorted(Path(__file__).with_name(name).glob("*.py"))]
NUMBER = re.compile(r" *(-?\d+\.?\d*(?:e[-+]?\d+)?)")


def printed(folder, *command):
    done = subprocess.run([sys.executable, *command], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return NUMBER.sub("#", done.stdout).splitlines(), [float(number) for number in NUMBER.findall(done.stdout)]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda p: p.stem)
def test_output(program, tmp_path):
    our_text, our_numbers = printed(tmp_path, "-m", "tinygrad_np", program)
    their_text, their_numbers = printed(tmp_path, program)
    assert our_text == their_text
    assert our_numbers == pytest.approx(their_numbers, rel=1e-3, abs=2e-4)  # tensors print four decimals
