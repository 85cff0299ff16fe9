"""What has moved the verdict since it was last reached."""

from pydantic import BaseModel

from recsys_pipeline.verdict.decision import Decision
from recsys_pipeline.verdict.wording.phrases import listing

LIFT_DIGITS = 3  # as it is shown: a smaller change is none
FIRST, UNKNOWN = "the first run", "a rerun"


class Inputs(BaseModel):
    """Hashes of all that a verdict rests on."""

    data: dict[str, str] = {}  # by the study's section
    study: str = ""
    models: dict[str, str] = {}  # by variant and parameters, and by each file that one opens
    metrics: dict[str, str] = {}  # the user's own, by where they are defined, and likewise
    experiments: str = ""
    release: str = ""

    def causes_since(self, earlier: "Inputs") -> list[str]:
        """A source or a variant that came or went is an edit of the study, and no more."""

        def differ(now: dict[str, str], then: dict[str, str]) -> bool:
            return any(now[key] != then[key] for key in now.keys() & then.keys())

        changed = {
            "new data": differ(self.data, earlier.data),
            "the study": self.study != earlier.study,
            "a model's code": differ(self.models, earlier.models),
            "a metric's code": differ(self.metrics, earlier.metrics),
            "an experiment": self.experiments != earlier.experiments,
            "an upgrade": self.release != earlier.release,
        }
        return [cause for cause, has_changed in changed.items() if has_changed]


class Entry(BaseModel):
    """A row of the table `decisions`."""

    time: str
    decision: str
    leader: str
    lift: float | None
    cause: str
    baseline: str | None
    sentence: str  # the verdict's first, which names any arms

    @property
    def verdict(self) -> tuple[object, ...]:
        return self.sentence, self.leader, self.baseline, self.lift and round(self.lift, LIFT_DIGITS)


class Diary(BaseModel):
    entries: list[Entry] = []
    inputs: Inputs = Inputs()  # of the last verdict, whether or not it made an entry
    without_effect: list[str] = []  # what last changed, where that left the verdict as it was

    def after(self, decision: Decision, sentence: str, inputs: Inputs, time: str) -> "Diary":
        causes = inputs.causes_since(self.inputs)
        cause = listing(causes or [UNKNOWN]) if self.entries else FIRST
        entry = Entry.model_validate(decision.summary() | {"time": time, "cause": cause, "sentence": sentence})
        if self.entries and entry.verdict == self.entries[-1].verdict:
            return Diary(entries=self.entries, inputs=inputs, without_effect=causes or self.without_effect)
        return Diary(entries=[*self.entries, entry], inputs=inputs)


def change_sentence(diary: Diary) -> str:
    """Empty for a store's first verdict."""
    *earlier, last = diary.entries
    if diary.without_effect:
        causes = listing(diary.without_effect)
        return f"{causes.capitalize()} did not move the verdict, which has stood since {last.time[:10]}."
    if not earlier:
        return ""
    before, moved = earlier[-1], f"On {last.time[:10]}, {last.cause} moved"
    if before.sentence != last.sentence:
        return f"{moved} the verdict from “{before.sentence}”"
    if before.leader != last.leader or before.lift is None or last.lift is None:
        return f"{moved} the figures, but the advice is the same."
    return f"{moved} the lift from {before.lift:+.1%} to {last.lift:+.1%}, but the advice is the same."
