import dask
import pytest

from tests.posterior.partitioned.pairs import SIZE, pair


@pytest.fixture(scope="module", autouse=True)
def small_samples():
    with pytest.MonkeyPatch.context() as patch, dask.config.set(scheduler="synchronous"):
        patch.setattr("pmglm.numerics.thinning.SIZE", SIZE)
        yield


@pytest.fixture(scope="module")
def binary(small_samples):
    return pair("y ~ x + z + kind + (1 | g)", "bernoulli", weights="w")
