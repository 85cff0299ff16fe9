"""A store for a dry run, in which publishing is only pretended."""

from recsys_pipeline.store.manifest import Manifest, StoredFile
from recsys_pipeline.store.store import Store


class DryRunStore(Store):
    """Cached work is kept, since no reader sees it. Assets are published in memory alone."""

    def __init__(self, real: Store) -> None:
        super().__init__(real.root)
        self._real = real
        self._pretended: dict[tuple[str, str], Manifest | None] = {}

    def publish(self, asset: str, key: str, manifest: Manifest) -> None:
        self._pretended[asset, key] = manifest
        if asset.startswith("_"):
            super().publish(asset, key, manifest)

    def revoke(self, asset: str, key: str) -> None:
        self._pretended[asset, key] = None

    def manifest(self, asset: str, key: str) -> Manifest | None:
        return self._pretended[asset, key] if (asset, key) in self._pretended else self._real.manifest(asset, key)

    def is_intact(self, file: StoredFile) -> bool:
        return super().is_intact(file) or self._real.is_intact(file)
