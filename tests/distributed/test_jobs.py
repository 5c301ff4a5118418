"""Real processes. The scripts hold most of the assertions, so that few launches check much."""

import pytest
from mpi import launch

pytestmark = pytest.mark.extras


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize("script", ["training.py", "fitting.py"])
def test_ranks_do_what_one_process_does(script, ranks, tmp_path):
    code, output = launch(tmp_path, ranks, script)
    assert code == 0 and output.count("passed") == ranks, output


@pytest.mark.parametrize(
    ("how", "message"),
    [("early", "no such column"), ("raise", "no such column"), ("kill", "signal 9"), ("leave", "rank 1 has ended")],
)
def test_a_failing_rank_ends_the_job(how, message, tmp_path):
    code, output = launch(tmp_path, 2, "failing.py", how)
    assert code and message in output, output
