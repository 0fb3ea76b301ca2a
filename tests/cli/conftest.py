"""`cli` and `mind` share one real server. `cli_anywhere` and `store` run on every back end."""

import pytest

from cogstate_redis import Store
from tests.cli.running import Cli


@pytest.fixture
def cli(server, namespace):
    return Cli(server.url, namespace)


@pytest.fixture
def mind(server, namespace):
    with Store(server.url, namespace=namespace, author="planner") as opened:
        yield opened


@pytest.fixture
def cli_anywhere(url, namespace):
    return Cli(url, namespace)
