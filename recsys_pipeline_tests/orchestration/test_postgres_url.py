"""No message about RECSYS_POSTGRES_URL holds any part of its password."""

import traceback

import pytest

from recsys_pipeline.errors import UserError
from recsys_pipeline.orchestration.home import POSTGRES_URL, dagster_home
from recsys_pipeline.store.store import Store
from recsys_pipeline_tests.support import free_port, needs_extra


@pytest.mark.parametrize(
    "url, said",
    [
        ("postgresql://me:secret%word@127.0.0.1:{port}/shop", "no valid address"),
        ("postgresql://me:secret word@127.0.0.1:{port}/shop", "Write it as"),
        ("postgresql://me:secret%ff@127.0.0.1:{port}/shop", "Write it as"),
        ("postgresql://me:secret@127.0.0.1:secret@127.0.0.1:{port}/shop", "no valid address"),
        ("postgresql://127.0.0.1:secret/word@127.0.0.1:{port}/shop", "/ as %2F"),
        ("mysql://me:secret@127.0.0.1:{port}/shop", "no valid address"),
        ("postgresql://me:secret@127.0.0.1:{port}/shop", "no server listens there"),
    ],
)
def test_a_wrong_address_is_explained_and_not_quoted(tmp_path, monkeypatch, url, said):
    needs_extra("postgres")
    monkeypatch.setenv(POSTGRES_URL, url.format(port=free_port()))
    with pytest.raises(UserError) as raised:
        dagster_home(Store(tmp_path))
    assert "secret" not in "".join(traceback.format_exception(raised.value)) and said in str(raised.value)
