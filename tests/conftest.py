import os

import pytest
from harness import WAKELINE

pytest.register_assert_rewrite("nvidia_kit")


@pytest.fixture(autouse=True, scope="session")
def clean_environment():
    """Settings from the shell that started the tests would change what they see."""
    for name in [name for name in os.environ if name.startswith("WAKELINE_")]:
        del os.environ[name]
    assert WAKELINE.exists(), "build it first with `cargo build --release`, or use scripts/test"


@pytest.fixture(scope="module")
def cuda(tmp_path_factory):
    # Here, so that nvidia_kit is imported after it is registered above.
    from cuda_stand_ins import StandIns

    return StandIns(tmp_path_factory.mktemp("stand_ins"))
