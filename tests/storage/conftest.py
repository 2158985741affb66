import pytest

import fastcross as fc
from tests.storage.models import TALL, WIDE, fitted


@pytest.fixture(scope="session")
def models():
    """Fitted estimators, each with rows to ask about."""
    return [(model, data[0][:4] + 0.5) for data in (TALL, WIDE) for model in fitted(*data)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


@pytest.fixture
def reloaded(path):
    def through_a_file(model):
        fc.save(model, path)
        return fc.load(path)

    return through_a_file
