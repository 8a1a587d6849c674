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
