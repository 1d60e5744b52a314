import pytest


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_report(monkeypatch):
    """Its charts take most of a small sweep's time."""
    monkeypatch.setattr("rlsuite_train.sweeps.report.write_report", lambda _: None)


@pytest.fixture(autouse=True)
def _one_job_unless_asked(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 1)
