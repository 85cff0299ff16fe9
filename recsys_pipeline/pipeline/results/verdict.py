"""The decision, its changes, and what the rule against repeats has removed from its evidence."""

from pydantic import BaseModel

from recsys_pipeline.pipeline.engine.asset import Asset
from recsys_pipeline.verdict.decision import Decision
from recsys_pipeline.verdict.wording.brief import Brief


class RepeatFacts(BaseModel):
    sentence: str | None = None  # None where the rule removed nothing


class VerdictFacts(BaseModel):
    decision: Decision | None = None  # earlier releases made none
    shortlist: list[str] = []
    brief: Brief | None = None


class DecisionsFacts(BaseModel):
    sentence: str = ""  # on what has changed since last time


repeats = Asset("repeats", "study", RepeatFacts, applies=lambda study: not study.split.allows_repeats)
verdict = Asset("verdict", "study", VerdictFacts)
decisions = Asset("decisions", "study", DecisionsFacts)
