import pytest

from recsys_pipeline.report import page, pictures


@pytest.fixture(autouse=True)
def plain_page(monkeypatch):
    """Drawing the report would take most of these tests' time."""
    monkeypatch.setattr(page, "build_page", lambda results: results.facts.leader)
    monkeypatch.setattr(pictures, "pictures", lambda results: {})
