import pytest


@pytest.fixture
def own_home(project, monkeypatch):
    """Makes the scratch home the host's too."""
    monkeypatch.setenv("HOME", str(project.home))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return project.home
