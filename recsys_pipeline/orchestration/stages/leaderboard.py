"""From metric tables to a verdict."""

import pandas as pd

from recsys_pipeline.analysis import tradeoffs as analysis
from recsys_pipeline.analysis.leaderboard import shortlist
from recsys_pipeline.analysis.verdict import choice_sentences, comparison_sentence, evidence_sentence, rankers_sentence
from recsys_pipeline.errors import UserError
from recsys_pipeline.orchestration.markdown import bar_chart, table
from recsys_pipeline.orchestration.stage import stage
from recsys_pipeline.project.aligning import align_study, online_settings
from recsys_pipeline.project.judging import Judge, chosen_objective, offline_values
from recsys_pipeline.project.loading import StoredLists, load_fold
from recsys_pipeline.project.project import Project
from recsys_pipeline.project.standings import rank_variants
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.store.manifest import Manifest
from recsys_pipeline.study.evaluation import DEFAULT_OBJECTIVE, Objective

FEWEST_FOR_CORRELATION = 3


def verdict_settings(project: Project, key: str) -> object:
    return project.study.evaluation, project.study.verdict, project.study.split.sealed


@stage(
    "study",
    "verdict",
    deps=["metrics"],
    applies=lambda study: study.online is not None,
    settings=lambda project, key: online_settings(project),
)
def alignment(project: Project, key: str) -> Manifest:
    """How well each metric, k and coefficient agrees with online results, and whether the best could be luck."""
    if not (found := align_study(project, lambda test: offline_values(project, test))):
        assert project.study.online
        return Manifest(warnings=[f"There are no online results at {project.study.online.path[0]} yet."])
    plain = {name: value for name, value in found.summary.items() if not isinstance(value, list)}
    manifest = project.store.manifest_of(
        {"alignment": pd.DataFrame([plain]), "alignment_configurations": found.configurations}, details=found.summary
    )
    if noisy := found.summary["within_noise"]:
        example = " and ".join(noisy[0])
        manifest.warnings.append(f"Online, {len(noisy)} pairs of arms differ within noise, such as {example}.")
    if unconverged := found.summary["unconverged"]:
        manifest.warnings.append(f"Alignment leaves out {len(unconverged)} variants that did not converge.")
    return manifest


@stage("study", "verdict", deps=["metrics", "ranker_metrics", "alignment", "variants"], settings=verdict_settings)
def leaderboard(project: Project, key: str) -> Manifest:
    """Variants ranked by the objective on the validation folds, with intervals. The holdout only confirms."""
    objective = chosen_objective(project)
    rankers = rank_variants(Judge(project, "ranker"), objective) if project.study.rankers else None
    if not (main := rank_variants(Judge(project, "recommender"), objective) or rankers):
        reasons = " ".join(project.warnings()[:3]) or "Materialize a fold's metrics first."
        raise UserError(f"no variant has results on all validation folds. {reasons}")
    named = objective.model_copy(update={"test": None if objective.test == "logged" else objective.test})
    facts = main.facts | {"objective": objective.model_dump(), "measure": str(named)}
    if main is rankers:
        facts |= {"objective": objective.model_dump() | {"iqr_coef": None}, "measure": "uauc"}
    tables = {"leaderboard": main.board, "leaderboard_folds": main.by_fold}
    if rankers:
        tables["ranker_leaderboard"] = rankers.board
        tables["leaderboard_folds"] = main.by_fold if main is rankers else pd.concat([main.by_fold, rankers.by_fold])
    top = dict(zip(main.board.variant[:10], main.board.value[:10], strict=True))
    return project.store.manifest_of(tables, details=facts, notes={facts["measure"]: bar_chart(top)})


@stage("study", "verdict", deps=["leaderboard", "metrics"], settings=verdict_settings)
def tradeoffs(project: Project, key: str) -> Manifest:
    """What the objective rewards: convergence, bias curves, the Pareto front, and the luck of sampled debiasing."""
    facts, settings = project.require("leaderboard").details, project.study.verdict
    if facts["kind"] != "recommender":
        return Manifest()
    objective, judge = Objective(**facts["objective"]), Judge(project, "recommender")
    offline, test = offline_values(project, objective.test), objective.test or "logged"
    converged = analysis.convergence(offline, settings.converged_share)
    kept = offline[offline.variant.isin(converged.variant[converged.converged])]
    debiased = (
        objective
        if objective.iqr_coef is not None
        else objective.model_copy(update={"iqr_coef": DEFAULT_OBJECTIVE.iqr_coef})
    )
    tests = [(own.debiaser, hits) for fold in judge.folds("validation", test) for own, hits in [judge.test(fold, test)]]
    tables = {
        "convergence": converged,
        "pareto": analysis.pareto(kept, settings.pareto, objective),
        "winners": analysis.winners(offline, objective),
        "sampling": analysis.sampling_sensitivity(tests, list(converged.variant), debiased, settings.sampling_seeds),
    }
    if converged.converged.sum() >= FEWEST_FOR_CORRELATION:
        tables["bias_curves"] = analysis.bias_curves(kept)
    return project.store.manifest_of(tables)


@stage(
    "study",
    "verdict",
    deps=["leaderboard", "tradeoffs", "alignment", "test_comparison", "recommendations"],
    settings=verdict_settings,
)
def verdict(project: Project, key: str) -> Manifest:
    """What to A/B test and how sure that is, in plain sentences, with a shortlist of unlike candidates."""
    facts, board = project.require("leaderboard").details, project.table("leaderboard", "leaderboard").to_pandas()
    objective, test = Objective(**facts["objective"]), facts["objective"]["test"]
    candidates = board.head(2)
    if facts["kind"] == "recommender":
        lists = StoredLists(project, load_fold(project, Judge(project, "recommender").folds("validation", test)[-1]))
        candidates = shortlist(board, lambda variant: lists.read(variant, test)[:, : objective.k])
    sentences = list(choice_sentences(board, candidates, facts))
    aligned = project.store.manifest("alignment", ALL)
    in_use = project.study.evaluation.objective == "aligned"
    sentences.append(("evidence", evidence_sentence(aligned.details if aligned else None, objective, in_use)))
    if facts["kind"] == "recommender" and project.require("leaderboard").rows("ranker_leaderboard") > 1:
        sentences.append(("rankers", rankers_sentence(project.table("leaderboard", "ranker_leaderboard").to_pandas())))
    if project.require("test_comparison").tables:
        rows = project.table("test_comparison", "test_comparison").to_pylist()
        sentences += [("exposure", comparison_sentence(row)) for row in rows if row["role"] == "validation"]
    frame = pd.DataFrame(sentences, columns=["topic", "sentence"]).rename_axis("place").reset_index()
    notes = {"verdict": table(frame[["sentence"]].to_dict("records"), width=None)}
    return project.store.manifest_of({"verdict": frame, "shortlist": candidates}, notes=notes)
