import pytest

from recsys_pipeline.cli import main


def test_an_error_that_is_its_own_cause_still_reaches_the_user(monkeypatch):
    error, wrapper = ValueError("a fault"), RuntimeError("a step failed")
    error.__cause__, wrapper.__cause__ = wrapper, error

    def fail():
        raise error

    monkeypatch.setattr(main, "app", fail)
    monkeypatch.setattr("sys.stdout", None)
    with pytest.raises(ValueError, match="a fault"):
        main.main()
