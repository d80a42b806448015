import pytest

from tests.service.server.served import make_shop, serving


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """The served file's folder. Its `open` may be read, and its secret.csv may not."""
    folder = tmp_path_factory.mktemp("served")
    (folder / "open").mkdir()
    for file in ("open/links.csv", "secret.csv"):
        (folder / file).write_text("source,target\n1,2\n2,3\n")
    return folder


@pytest.fixture(scope="session")
def server(home):
    """Read-only."""
    with serving(make_shop(home), "--allow", home / "open", "--max-connections", "40") as served:
        yield served


@pytest.fixture(scope="session")
def writable(tmp_path_factory):
    with serving(make_shop(tmp_path_factory.mktemp("writable")), "--write") as served:
        yield served


@pytest.fixture
def pg(server):
    with server.connect() as connection:
        yield connection
