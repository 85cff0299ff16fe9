"""HSTU (Zhai et al., 2024): as SASRec, with gated attention that knows how much time lies between events."""

from typing import Any

from recsys_pipeline.models.families.sasrec import SasRec


class Hstu(SasRec):
    def build(self) -> Any:
        from recsys_pipeline.models.neural.hstu import HstuNetwork

        return HstuNetwork(self.config, len(self._items), self._negatives(len(self._items)))
