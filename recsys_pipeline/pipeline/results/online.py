"""A study's `[online]` section: the results of A/B tests that were counted elsewhere."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from pydantic import BaseModel

from recsys_pipeline.errors import suggest
from recsys_pipeline.experiments.arms import Experiment, arms_table, periods_of
from recsys_pipeline.experiments.results_file import read_results_files
from recsys_pipeline.experiments.results_table import Results
from recsys_pipeline.hashing.fingerprint import fingerprint
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.results.sources import arrived
from recsys_pipeline.store.manifest import Manifest
from recsys_pipeline.store.store import PARSED
from recsys_pipeline.store.tables import read_table
from recsys_pipeline.study.online import Online
from recsys_pipeline.sweep.variants import Variant, ids_by_name

MOST_NAMED = 3


class ResultFacts(BaseModel):
    outcome: str | None
    earlier_names: dict[str, tuple[str, ...]]
    notes: list[str]


def online_source(context: Context) -> Online | None:
    """The section, with those of its files that have arrived."""
    online = context.study.online
    return arrived(context, online) if online else None


def online_results(context: Context, variants: Sequence[Variant]) -> Results | None:
    """The experiments with their arms under the variants' ids, or None until results arrive."""
    if not (online := online_source(context)):
        return None
    stored = _read_once(context, online)
    facts, known = ResultFacts.model_validate(stored.details), ids_by_name(variants)
    periods = periods_of(read_table([context.path(file) for file in stored.tables["arms"]]))
    names = known | {arm: known[name] for arm, name in online.arms.items() if name in known}
    in_file = {arm for found in periods.values() for period in found for arm in period}
    notes = [*facts.notes, *_strangers(online, sorted(in_file - set(names)), known)]
    split = {names.get(arm, arm): share for arm, share in online.split.items()}
    experiments = [
        replace(
            Experiment(name, found, facts.outcome or "").renamed(names),
            final=online.final,
            split=split or None,
            earlier_names=facts.earlier_names.get(name, ()),
        )
        for name, found in periods.items()
    ]
    if split and experiments and not any(set(experiment.users) <= set(split) for experiment in experiments):
        notes.append(f"online.split has no effect, since no experiment has only those arms: {', '.join(online.split)}.")
    return Results(experiments, notes)


def _read_once(context: Context, online: Online) -> Manifest:
    """Several stages ask, and a file with a row for each user is large."""
    files = context.local_files(online)

    def read() -> Manifest:
        results = read_results_files(files, online)
        facts = ResultFacts(
            outcome=results.experiments[0].outcome if results.experiments else None,
            earlier_names={one.name: one.earlier_names for one in results.experiments if one.earlier_names},
            notes=results.notes,
        )
        arms = context.write("arms", arms_table(results.experiments))
        return Manifest(tables={"arms": [arms]}, details=facts.model_dump(mode="json"))

    return context.cached(PARSED, fingerprint(online, context.content(online), context.code()), read)


def _strangers(online: Online, arms: Sequence[str], known: Collection[str]) -> Iterator[str]:
    for arm in arms[:MOST_NAMED]:
        name, example = online.arms.get(arm, arm), f'online.arms = {{ {json.dumps(arm)} = "VARIANT" }}'
        yield (
            f"The arm '{arm}' has online results, but '{name}' is no variant of this study, so it is left out. "
            f"If it stands for one, say which with {example}. {suggest(name, known)}"
        )
    if more := len(arms[MOST_NAMED:]):
        yield f"{more:,} more arms with online results are no variants of this study, and are left out."
