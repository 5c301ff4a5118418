import pytest
from fuzzing import READERS, run_capped


@pytest.mark.parametrize("reader", READERS)
def test_fuzzed_files(reader, tmp_path):
    run_capped(reader, 20_000, tmp_path, seconds=1200)
