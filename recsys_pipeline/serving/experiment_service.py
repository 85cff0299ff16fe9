"""Answering a request in an experiment, as its export would."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from recsys_pipeline.arrays import Ids
from recsys_pipeline.experiments.assignment import OUTSIDE, assign
from recsys_pipeline.experiments.interleaving import NOBODY, interleave
from recsys_pipeline.serving.messages import Request, Response
from recsys_pipeline.serving.service import Service
from recsys_pipeline.study.experiments import LiveExperiment


class ExperimentService:
    """A request is assigned by its user's id, or else by its session's. One in no arm gets the control's list."""

    def __init__(self, experiment: LiveExperiment, arms: Sequence[Service], control: Service) -> None:
        self._experiment, self._arms, self._control = experiment, arms, control
        self.variant, self.fold, self.example = experiment.name, control.fold, control.example
        self.answer(Request.model_validate(self.example))  # it compiles what all later ones use

    def answer(self, request: Request) -> Response:
        ids, arm = pa.array([owner := request.user_id or request.session_id or ""]), OUTSIDE
        if owner:
            (arm,) = assign(self._experiment.name, self._experiment.arms.values(), ids)
        if arm != OUTSIDE and self._experiment.is_interleaved:
            return self._interleaved(request, ids)
        answer = (self._control if arm == OUTSIDE else self._arms[arm]).answer(request)
        return answer.model_copy(update={"in_experiment": bool(arm != OUTSIDE)})

    def _interleaved(self, request: Request, ids: Ids) -> Response:
        answers, numbers = [arm.answer(request) for arm in self._arms], dict[str, int]()
        lists = np.full((len(answers), 1, request.k), -1, np.int32)
        for row, answer in zip(lists[:, 0], answers, strict=True):
            row[: len(answer.items)] = [numbers.setdefault(item.item_id, len(numbers)) for item in answer.items]
        items = [
            answers[source]
            .items[rank]
            .model_copy(update={"variant": None if team == NOBODY else answers[team].variant})
            for item, team, source, rank in zip(
                *(part[0] for part in interleave(self.variant, ids, lists)), strict=True
            )
            if item >= 0
        ]
        fallback = all(answer.fallback for answer in answers)
        return answers[0].model_copy(
            update={"variant": self.variant, "items": items, "fallback": fallback, "in_experiment": True}
        )
