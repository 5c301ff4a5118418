import pytest
from hypothesis import HealthCheck, settings

import tinygrad_np as tg
from tinygrad_np.compiler.hot import own_policy
from tinygrad_np.compiler.hot.policy import Policy

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def clean_state():
    """Each test starts from the same seed with nothing native, and leaves the global modes as it found them."""
    tg.manual_seed(0)
    with own_policy(Policy()):
        yield
    modes = tg.is_grad_enabled(), tg.get_default_dtype()
    tg.set_grad_enabled(True)
    tg.set_default_dtype(tg.float32)
    assert modes == (True, tg.float32)
