"""Which outside lists may have seen a fold's test. They are scored, and set aside from every comparison."""

from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

from recsys_pipeline.arrays import Ints
from recsys_pipeline.metrics.fold_tests import FoldTest
from recsys_pipeline.metrics.leaks import implausible_hits, unborn_items
from recsys_pipeline.metrics.scoring import Scores
from recsys_pipeline.models.families.outside_lists import OutsideLists
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.results.fitting import list_task
from recsys_pipeline.pipeline.results.lists import StoredLists
from recsys_pipeline.pipeline.results.variants import load_variants
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.store.manifest import Check
from recsys_pipeline.sweep.grids import expand
from recsys_pipeline.sweep.outside import outside_parts
from recsys_pipeline.sweep.variants import UNRULED, Variant

LEAK_CHECK = "outside_lists_precede_fold"
SET_ASIDE = "It is scored, but cannot lead, be the baseline or be confirmed."
IF_HONEST = "Make them from earlier events alone. If you are sure that they were, add trusted = true to their entry."
# A study's own models may all be weak, so lists that beat them by far are set beside these too.
YARDSTICKS = [{"family": ["popular", "rp3beta", "user_knn"]}]
TIMED_YARDSTICKS: list[dict[str, Any]] = [
    {"family": ["popular", "user_knn"], "half_life_days": 7},
    {"family": "session_knn"},
]
MOST_NAMED = 3


class LeakSearch:
    """On one fold, by its first test."""

    def __init__(self, context: Context, fold: Fold, lists: StoredLists, scores: Mapping[str, Scores]) -> None:
        """`scores` are by test."""
        self._context, self._fold, self._lists, self._scores = context, fold, lists, scores
        self._variants = [variant for variant in load_variants(context, "recommender") if variant.id in lists.variants]
        self._read_own = lru_cache(1)(lists.read)  # honest outside lists all stop at the first

    def set_aside(self) -> dict[str, str]:
        """Each such variant, with the cause and the cure."""
        found: dict[str, str] = {}
        for variant in self._variants if self._scores else ():
            for part in outside_parts(variant):
                if doubt := self._doubt(part, variant):
                    subject = variant.id if part is variant else f"{variant.id} is made from {part.id}, which"
                    found.setdefault(variant.id, f"{subject} {doubt[0]}. {SET_ASIDE} {doubt[1]}")
        return found

    def _doubt(self, part: Variant, whole: Variant) -> tuple[str, str] | None:
        model = part.model()
        assert isinstance(model, OutsideLists)
        model.fit(self._fold.train)
        if model.timing != "before":
            return self._timing_doubt(model)
        if model.config.trusted:
            return None
        test = self._test
        if (unborn := unborn_items(model.listed_items, test.targets, self._fold.train.n_items)).is_telling:
            cause = (
                f"seems to have seen the test: {unborn.share:.1%} of its places hold items that first appear in it, "
                f"such as {', '.join(unborn.items[:MOST_NAMED])}"
            )
            return cause, f"{IF_HONEST} Items that were on sale before belong in [items]."
        # Blending dilutes the signs of a leak, so a part is judged by its own lists where the study has them.
        own = part.id.removesuffix(UNRULED)
        lists = self._lists.read(own if own in self._lists.variants else whole.id, test.name)
        k = self._context.study.evaluation.stated_objective.k
        if hits := implausible_hits(lists, self._honest_lists(), test.targets, test.queries.seen, k):
            cause = (
                f"seems to have seen the test: it has {hits.own:,} hits on items that are new to the user, and the "
                f"best model that was fitted here has {hits.honest:,}"
            )
            return cause, IF_HONEST
        return None

    def _timing_doubt(self, model: OutsideLists) -> tuple[str, str]:
        path = model.config.path
        if model.timing == "after":
            cure = (
                "Give lists that were made before each fold, with a `fold` column or a column of times in made_at. "
                "Or judge on later weeks alone, with fewer split.folds."
            )
            return "was made after the fold began, so it may have seen the test", cure
        cure = (
            "Add made_at to its entry: the date at which its training data ends, or a column of such dates. "
            f"Or add a `fold` column to {path}."
        )
        if not self._fold.window.start:
            cure = f"Make the lists without the table `targets`, and then add a `fold` column that says all to {path}."
        return "has no date, so it may have seen the test", cure

    @cached_property
    def _test(self) -> FoldTest:
        return FoldTest(self._fold, next(iter(self._scores)), self._context.study.evaluation)

    def _honest_lists(self) -> Iterator[Ints]:
        """The likeliest to come near go first, so the yardsticks are seldom fitted."""
        yield from (self._read_own(name, self._test.name) for name in self._own)
        yield from (self._yardsticks.read(name, self._test.name) for name in self._yardsticks.variants)

    @cached_property
    def _own(self) -> list[str]:
        hits = self._scores[self._test.name].hits
        own = [variant.id for variant in self._variants if not outside_parts(variant)]
        return sorted(own, key=lambda name: -len(hits[name].rank))

    @cached_property
    def _yardsticks(self) -> StoredLists:
        context, key = self._context, self._fold.window.fold
        grids = [*YARDSTICKS, *(TIMED_YARDSTICKS if context.study.log.columns.time else ())]
        wanted = [variant for grid in grids for variant in expand(grid)]
        trials = context.sweep(list_task(context, key), wanted, f"Checking outside lists on {key}")
        return StoredLists.of_trials(context, self._fold, trials)


def leak_check(set_aside: Mapping[str, str]) -> Check:
    reasons = list(set_aside.values())
    more = [f"{len(reasons) - MOST_NAMED:,} more variants are set aside too."] if reasons[MOST_NAMED:] else []
    message = " ".join([*reasons[:MOST_NAMED], *more]) or "No outside lists are undated, late or suspiciously good."
    figures = {"set aside": float(len(reasons))}
    return Check(name=LEAK_CHECK, passed=not reasons, blocking=False, message=message, figures=figures)
