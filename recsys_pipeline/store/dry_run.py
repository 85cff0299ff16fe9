"""A store for a dry run, in which publishing is only pretended."""

from pathlib import Path

from recsys_pipeline.store.manifest import Manifest, StoredFile
from recsys_pipeline.store.store import PARSED, Store


class DryRunStore(Store):
    """Parsed files are kept, since no reader sees them. All else is published in memory alone."""

    def __init__(self, real: Store) -> None:
        self.root, self._real = real.root, real
        self._pretended: dict[tuple[str, str], Manifest | None] = {}

    @property
    def location(self) -> str:
        return self._real.location

    def create(self) -> None:
        self._real.create()

    def assets(self) -> list[str]:
        return sorted({*self._real.assets(), *(asset for asset, _ in self._pretended)})

    def keys(self, asset: str) -> list[str]:
        keys = {*self._real.keys(asset), *(key for pretended, key in self._pretended if pretended == asset)}
        return sorted(key for key in keys if self.manifest(asset, key))

    def remove(self, path: Path) -> None:
        """Nothing goes, not even the report."""

    def publish(self, asset: str, key: str, manifest: Manifest) -> None:
        self._pretended[asset, key] = manifest
        if asset == PARSED:
            super().publish(asset, key, manifest)

    def revoke(self, asset: str, key: str) -> None:
        self._pretended[asset, key] = None

    def manifest(self, asset: str, key: str) -> Manifest | None:
        return self._pretended[asset, key] if (asset, key) in self._pretended else self._real.manifest(asset, key)

    def is_intact(self, file: StoredFile) -> bool:
        return super().is_intact(file) or self._real.is_intact(file)
