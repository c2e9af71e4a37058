from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared():
    """Public data that lies beside the checkout and is no part of it."""
    data = ROOT.parent / "shared" / "data"
    if not data.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return data


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test gets its own state, and none of the developer's."""
    monkeypatch.setenv("EVAL_PIPELINE_HOME", str(tmp_path / "home"))
    for name in ("EVAL_PIPELINE_STORE_URL", "EVAL_PIPELINE_SUITES", "DAGSTER_HOME", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"
