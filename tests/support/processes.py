import os
import subprocess
import sys

import pytest


def python(code, folder):
    if os.environ.get("EMULATED"):
        pytest.skip("an emulated Python can't start another")
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
