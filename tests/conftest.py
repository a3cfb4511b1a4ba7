import pytest
from support.project import Project


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
