"""Dagster's own storage, kept inside the store so that the CLI and the UI share one history."""

from importlib.resources import files
from pathlib import Path

from recsys_pipeline.store.store import Store


def dagster_home(store: Store) -> Path:
    """The folder, with a dagster.yaml that is written once and may then be edited."""
    store.create()
    settings = store.root / "dagster" / "dagster.yaml"
    if not settings.exists():
        store.replace(settings, files(__package__).joinpath("dagster.yaml").read_bytes())
    return settings.parent
