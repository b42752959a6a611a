import pytest


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """No test reads or writes the user's cache or data folder."""
    monkeypatch.setenv("RKMFLOW_DATA", str(tmp_path / "data"))
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")


@pytest.fixture
def command_line_advice(monkeypatch):
    """Messages name options as data.label, and not as label=."""
    monkeypatch.setattr("rkmflow.advice._command_line", True)


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
