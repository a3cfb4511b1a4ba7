import pytest
from support.bench import Bench
from support.project import Project


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def unopened(project):
    return Bench(project)


@pytest.fixture
async def bench(unopened):
    async with unopened.open():
        yield unopened
