import pytest
from support.postgres import postgres  # noqa: F401
from support.stores import Place


def _place(request, tmp_path):
    if request.param == "memory":
        return Place(None)
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    return Place(tmp_path / "state", url)


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    return _place(request, tmp_path)


@pytest.fixture(params=["memory", "sqlite", "postgres"])
async def store(request, tmp_path):
    async with _place(request, tmp_path).open() as store:
        yield store
