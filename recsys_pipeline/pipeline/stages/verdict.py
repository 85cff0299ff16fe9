"""The verdict."""

import pandas as pd

from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.markdown import table
from recsys_pipeline.pipeline.scorer import Scorer
from recsys_pipeline.pipeline.stage import NoFacts, Output, stage
from recsys_pipeline.pipeline.stages.alignment import load_alignment
from recsys_pipeline.pipeline.stages.comparison import test_comparison
from recsys_pipeline.pipeline.stages.folds import load_fold
from recsys_pipeline.pipeline.stages.leaderboard import leaderboard
from recsys_pipeline.pipeline.stages.recommenders import load_lists
from recsys_pipeline.verdict.sentences import choice_sentences, comparison_sentence, evidence_sentence, rankers_sentence
from recsys_pipeline.verdict.shortlist import shortlist


@stage("study", "verdict")
def verdict(context: Context, key: str) -> Output[NoFacts]:
    """What to A/B test and how sure that is, in plain sentences, with a shortlist of unlike candidates."""
    ranked, compared = context.read(leaderboard), context.read(test_comparison)
    facts, board = ranked.facts, ranked.table("leaderboard").to_pandas()
    objective, test = facts.objective, facts.objective.test or "logged"
    candidates = board.head(2)
    if facts.kind == "recommender":
        lists = load_lists(context, load_fold(context, Scorer(context, facts.kind).folds("validation", test)[-1]))
        candidates = shortlist(board, lambda variant: lists.read(variant, test)[:, : objective.k])
    sentences = list(choice_sentences(board, candidates, facts))
    is_aligned = context.study.evaluation.objective == "aligned"
    sentences.append(("evidence", evidence_sentence(load_alignment(context), objective, is_aligned)))
    if facts.kind == "recommender" and ranked.rows("ranker_leaderboard") > 1:
        sentences.append(("rankers", rankers_sentence(ranked.table("ranker_leaderboard").to_pandas())))
    if compared.files("test_comparison"):
        rows = compared.table("test_comparison").to_pylist()
        sentences += [("exposure", comparison_sentence(row)) for row in rows if row["role"] == "validation"]
    frame = pd.DataFrame(sentences, columns=["topic", "sentence"]).rename_axis("place").reset_index()
    notes = {"verdict": table(frame[["sentence"]].to_dict("records"), width=None)}
    return Output({"verdict": frame, "shortlist": candidates}, notes=notes)
