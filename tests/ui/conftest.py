import pytest

from tests.reviewing import reviewing
from tests.ui.shop import make_shop


@pytest.fixture(scope="session")
def shop(spark, tmp_path_factory):
    return make_shop(tmp_path_factory.mktemp("review"))


@pytest.fixture
def human_labels(tmp_path):
    return tmp_path / "labels.csv"


@pytest.fixture
def server(shop, human_labels):
    with reviewing(shop.config, f"trusted={human_labels}") as server:
        yield server
