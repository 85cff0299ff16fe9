"""Running a task for many variants. Each trial is cached as soon as it ends."""

from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pyarrow as pa

from recsys_pipeline.errors import UserError
from recsys_pipeline.hashing.code import source_version
from recsys_pipeline.hashing.fingerprint import fingerprint
from recsys_pipeline.hashing.opened import Opened
from recsys_pipeline.store.manifest import Manifest, OpenedFiles
from recsys_pipeline.store.store import Store
from recsys_pipeline.sweep.cluster import DaskPool
from recsys_pipeline.sweep.pool import GB, LocalPool
from recsys_pipeline.sweep.tasks import Task
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline.sweep.worker import Outcome, run_trial

TRIALS = "_trials"


@dataclass(frozen=True)
class Trial:
    variant: Variant
    key: str
    manifest: Manifest | None = None
    failure: str | None = None
    reused: bool = False
    opened: Opened = field(default_factory=dict)  # by a user's model, whether or not it failed


def trial_key(task: Task, variant: Variant) -> str:
    code = source_version(type(task).__module__, run_trial.__module__)
    return fingerprint(task.key, code, variant, variant.version)


def run_trials(
    task: Task,
    variants: Sequence[Variant],
    store: Store,
    pool: LocalPool | DaskPool,
    on_trial: Callable[[Trial], None],
    folder: str,
) -> list[Trial]:
    """A trial for each variant, in their order. One that fails has its reason, and the rest go on.

    A variant that is made from others' lists waits for their trials, which run even if nobody asked for them.
    `folder` is the study's.
    """
    asked, trials = {variant.id for variant in variants}, dict[str, Trial]()
    waiting: dict[str, tuple[Variant, str]] = {}  # with each one's key

    def record(trial: Trial) -> None:
        trials[trial.variant.id] = trial
        if trial.variant.id in asked:
            on_trial(trial)

    def of_members(variant: Variant) -> Opened:
        return {path: found for one in task.members_of(variant) for path, found in trials[one.id].opened.items()}

    def save(variant: Variant, key: str, outcome: Outcome) -> None:
        opened = OpenedFiles(digests=outcome.opened | of_members(variant), beside=folder)
        record(_save(store, key, variant, outcome, opened))

    def plan(variant: Variant) -> None:
        if variant.id in trials or variant.id in waiting:
            return
        key = trial_key(task, variant)
        if (cached := store.reusable(TRIALS, key)) and cached.opened.are_unchanged(folder):
            record(Trial(variant, key, cached, reused=True, opened=cached.opened.digests))
        elif refusal := memory_refusal(task, variant, pool):
            record(Trial(variant, key, failure=refusal))
        else:
            waiting[variant.id] = variant, key
            for member in task.members_of(variant):
                plan(member)

    for variant in variants:
        plan(variant)
    while waiting:
        ready = [pair for pair in waiting.values() if all(member.id in trials for member in task.members_of(pair[0]))]
        runnable, lists = [], {}
        for variant, key in ready:
            del waiting[variant.id]
            members = [trials[member.id] for member in task.members_of(variant)]
            if failed := [member for member in members if member.failure]:
                record(Trial(variant, key, failure=f"{failed[0].variant.id} failed: {failed[0].failure}"))
                continue
            runnable.append((variant, key))
            for member in members:
                assert member.manifest
                lists[member.variant.id] = store.path(member.manifest.tables["recommendations"][0])
        _run_batches(task.with_lists(lists) if lists else task, runnable, pool, save)
    if isinstance(pool, LocalPool):
        pool.shed()
    return [trials[variant.id] for variant in variants]


def _run_batches(
    task: Task,
    keyed: Sequence[tuple[Variant, str]],
    pool: LocalPool | DaskPool,
    save: Callable[[Variant, str, Outcome], None],
) -> None:
    """Variants that share work go to one worker, in a row."""
    keys, batches = {variant.id: key for variant, key in keyed}, dict[Hashable, list[Variant]]()
    for variant, _ in keyed:
        batches.setdefault(variant.model().shares or variant.id, []).append(variant)

    def run_batch(batch: list[Variant]) -> None:
        with pool.lend(batch[0].model(), max(map(task.memory, batch))) as run:
            for variant in batch:
                if not pool.closed:
                    save(variant, keys[variant.id], run(task, variant))

    # The longest batches go first, so that single trials fill the gaps at the end.
    ordered = sorted(batches.values(), key=lambda batch: (batch[0].model().runtime, -len(batch)))
    with ThreadPoolExecutor(pool.workers) as threads:
        try:
            list(threads.map(run_batch, ordered))
        except BaseException:
            pool.close()
            raise
    if pool.closed:
        raise RuntimeError("the pool is closed")


def memory_refusal(task: Task, variant: Variant, pool: LocalPool | DaskPool) -> str | None:
    try:
        needed = task.memory(variant)
    except UserError as error:
        return str(error)
    model = variant.model()
    shortage, cure = pool.shortage(model, needed), f". Try {model.lighter_family}" if model.lighter_family else ""
    return shortage and f"needs about {needed / GB:,.1f} GB of memory, {shortage}{cure}"


def _save(store: Store, key: str, variant: Variant, outcome: Outcome, opened: OpenedFiles) -> Trial:
    if outcome.failure:
        return Trial(variant, key, failure=outcome.failure, opened=opened.digests)
    manifest = Manifest(fingerprint=key, details=outcome.details, notes={"seconds": outcome.seconds}, opened=opened)
    for name, (content, rows) in outcome.tables.items():
        manifest.add(name, store.write_bytes(name, content, ".parquet", rows))
    if outcome.state:
        manifest.blobs["state"] = store.write_bytes("models", outcome.state, ".safetensors")
    store.publish(TRIALS, key, manifest)
    return Trial(variant, key, manifest, opened=opened.digests)


def trials_table(fold: str, trials: Sequence[Trial]) -> pa.Table:
    rows = [
        {"fold": fold, "variant": t.variant.id, "status": "failed" if t.failure else "fitted", "reason": t.failure}
        for t in trials
    ]
    return pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(["fold", "variant", "status", "reason"], pa.string())))
