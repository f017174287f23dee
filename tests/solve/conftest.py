import pytest

from support.tiny_world import TinyWorld


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    made = TinyWorld(tmp_path_factory.mktemp("world"))
    yield made
    made.index.shutdown()
