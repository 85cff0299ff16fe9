"""Freeing what a study no longer refers to."""

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.engine.ownership import require_own_store
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.results import latest
from recsys_pipeline.pipeline.results.folds import folds
from recsys_pipeline.pipeline.results.report import show_report
from recsys_pipeline.store.store import PARSED
from recsys_pipeline.sweep.trials import TRIALS

CACHES = (TRIALS, PARSED, latest.DATA, latest.FITS)


def clean_store(project: Project, history: bool, dry_run: bool) -> tuple[int, int]:
    """The number of files freed, and their bytes. Earlier folds go only with `history`, and seals never do."""
    store = project.store
    with project.locked():
        require_own_store(project)
        if history and (absent := set(project.keys("fold")) - set(store.keys(folds.name))):
            raise UserError(
                f"{store.location} has no fold {min(absent)}, so its folds may be another study's, or this one's "
                "before an edit. `recsys run` first, or leave out --history."
            )
        if not dry_run:
            show_report(project)  # while the page that an outdated copy was made from is still there to prove it
        results = project.manifests(history=not history)
        kept = set(results)
        for manifest in results.values():
            kept |= {(cache, key) for cache, keys in manifest.cached_work.items() for key in keys}
        needed = set()
        for asset in store.assets():
            is_record = asset.startswith("_") and asset not in CACHES
            for key in store.keys(asset):
                if is_record or (asset, key) in kept:
                    stored = store.manifest(asset, key)
                    needed |= {file.name for file in stored.files} if stored else set()
                elif not dry_run:
                    store.revoke(asset, key)
        unneeded = {name: size for name, size in store.stored_files().items() if name not in needed}
        if not dry_run:
            for name in unneeded:
                store.remove(store.root / name)
            store.clear_scratch()
    return len(unneeded), sum(unneeded.values())
