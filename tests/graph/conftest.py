import pytensor
import pytest


@pytest.fixture
def uncompiled():
    """PyTensor runs graphs in Python, which for a few evaluations is far quicker than compiling them."""
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield
