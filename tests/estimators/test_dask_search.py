"""The Dask example, on the cluster that it starts on loopback."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "dask_search.py"


@pytest.mark.extras
def test_the_search_finds_a_good_model(tmp_path):
    pytest.importorskip("dask.distributed")
    done = subprocess.run([sys.executable, EXAMPLE], cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert "mlpclassifier__dropout" in done.stdout and float(done.stdout.split()[-1]) > 0.94
