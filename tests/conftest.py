import gc

import pytest
from helpers import fair, people, piped
from hypothesis import settings
from sklearn import config_context

from fairorth.datasets import load_adult
from fairorth.metrics import _probes as probes

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk all of torch's and pandas' objects


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


@pytest.fixture(scope="module")
def two_probes():
    """Spare the slower probes, where they are not what is tested."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(probes, "BUILT_IN", ("linear", "neighbors"))
        yield


@pytest.fixture(scope="session")
def train():
    return people(1500, seed=0)


@pytest.fixture(scope="session")
def fresh():
    return people(6000, seed=1)


@pytest.fixture(scope="session")
def fitted(train):
    return fair().fit(*train)


@pytest.fixture(scope="session")
def pipeline(train):
    return piped(fair()).fit(*train)


@pytest.fixture(scope="session")
def adult():
    return load_adult("train", return_X_y=True), load_adult("test", return_X_y=True)
