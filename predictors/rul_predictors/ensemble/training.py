"""Training a whole ensemble, and running each fold's members on the units that they never saw."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rul_predictors.ensemble.blending import NETWORKS_ALONE, USUAL_BLEND
from rul_predictors.ensemble.labels import Labels
from rul_predictors.ensemble.networks import NetworkTrainer, Pretrained
from rul_predictors.ensemble.prediction import Ensemble, Member, Outputs
from rul_predictors.ensemble.sample import Sample
from rul_predictors.fleets.lattice import Point
from rul_predictors.members.forest import Forest
from rul_predictors.members.hazard import Hazard, suits_hazard
from rul_predictors.members.personalisation import Neighborhood, row_weights, training_queries
from rul_predictors.members.process import Process
from rul_predictors.members.window_forest import WindowForest, window_features
from rul_predictors.settings import EnsembleSettings
from rul_predictors.signals.scaled import ScaledFleet
from rul_predictors.signals.summaries import SummaryScaling, summarise
from rul_predictors.similarity.retrieval import find_neighbors
from rul_predictors.support.indexing import spread_evenly
from rul_predictors.support.runtime import call_both, in_threads

_FOLD_FOREST_DIVISOR = 3  # A fold's forest serves only to measure errors, so it has a third of the trees.
_WINDOW_FOREST_DIVISOR = 2  # Each tuned length gets half as many trees as the main forest has.
_WINDOW_FOREST_ROWS = 4096


class Trained(NamedTuple):
    """An ensemble, before it is blended and calibrated.

    Attributes:
        ensemble: With the usual blend.
        out_of_fold: Its outputs at the sampled rows, each without that row's fold. NaN in a fold not trained for.
    """

    ensemble: Ensemble
    out_of_fold: Outputs


@dataclass(frozen=True)
class EnsembleTrainer:
    """Trains the networks, the trees, the Gaussian process and, where it suits the fleet, the hazard regression.

    An ensemble keeps every fold's networks. Its other members are fitted again on all the units.

    Attributes:
        labels: The training units, and what to learn of them.
        sample: Their sampled rows, and their folds.
        settings: Which members to train, and how.
        in_service: The units to personalise the networks' training for, if any.
        pretrained: The networks to start from, when fine-tuning.
    """

    labels: Labels
    sample: Sample
    settings: EnsembleSettings
    in_service: ScaledFleet | None
    pretrained: Pretrained | None

    def train(self, point: Point, tuned_points: Sequence[Point], progress: bool) -> tuple[Trained, Trained | None]:
        """Train the ensemble of one point, and add the members of any tuned points to it.

        Args:
            point: The fit's (L, M).
            tuned_points: Further points. Each adds a network, trees on its window, and its neighbours.
            progress: Whether to show a progress bar on standard error.

        Returns:
            The ensemble as it would be with no tuned points, and then the whole one, if there are any.
        """
        neighborhoods, weights = {}, {}
        for own_point in dict.fromkeys([*tuned_points, point]):
            neighborhoods[own_point], weights[own_point] = self._personalise(*own_point)
        trainer = NetworkTrainer(self.labels, self.sample, self._summary_scaling, self.settings, self.pretrained)
        windows = list(dict.fromkeys(window for window, _ in tuned_points)) if self.settings.member.trees else []
        features = {window: self._window_features(window) for window in windows}

        # While a GPU trains the networks, the CPU is free for the other members.
        networks, others = call_both(
            lambda: trainer.train(point, tuned_points, weights, progress),
            lambda: in_threads(lambda fold: self._fit_others(fold, features), self._folds_left_out),
            parallel=self._on_gpu,
        )
        members, further_members = networks
        without_window_forests = [replace(own, window_forests=[]) for own in others]
        untuned = self._put_together(without_window_forests, members, [neighborhoods[point]])
        if not tuned_points:
            return untuned, None
        return untuned, self._put_together(others, members + further_members, list(neighborhoods.values()))

    @property
    def _on_gpu(self) -> bool:
        return self.labels.training_set.scaled.device.type == "cuda"

    @property
    def _folds_left_out(self) -> list[int | None]:
        """None stands for the ensemble that ships, which leaves out no fold. It comes first."""
        return [None, *self.sample.trained_folds]

    @cached_property
    def _summary_scaling(self) -> SummaryScaling:
        return SummaryScaling.fit(self.sample.summaries)

    @cached_property
    def _window_forest_positions(self) -> np.ndarray:
        return spread_evenly(np.arange(len(self.sample.rows)), _WINDOW_FOREST_ROWS)

    @cached_property
    def _candidate_summaries(self) -> np.ndarray:
        training_set = self.labels.training_set
        summaries = summarise(training_set.scaled, training_set.candidate_rows, training_set.settings.inputs)
        return self._summary_scaling.apply(summaries)

    def _personalise(self, window: int, n_neighbors: int) -> tuple[Neighborhood | None, np.ndarray]:
        """Return a point's candidates if they are to correct predictions, and how often networks draw each row."""
        training_set = self.labels.training_set
        if training_set.settings.neighbors == "all":
            return None, np.ones(len(training_set.fleet.time))
        candidates = training_set.candidates(window)
        neighbors = find_neighbors(training_queries(training_set, window, self.in_service), candidates, n_neighbors)
        weights = row_weights(training_set, neighbors, self.settings.member.background)
        if not training_set.corrects:
            return None, weights
        return Neighborhood.of(candidates, training_set.candidate_rows, window, n_neighbors), weights

    def _window_features(self, window: int) -> np.ndarray:
        training_set, rows = self.labels.training_set, self.sample.rows[self._window_forest_positions]
        return window_features(training_set.scaled, rows, window, training_set.settings.inputs)

    def _fit_others(self, fold: int | None, features_by_window: dict[int, np.ndarray]) -> Ensemble:
        """Fit all but the networks and the neighbours, without one fold."""
        training_set, sample = self.labels.training_set, self.sample
        n_trees = self.settings.member.trees
        empty = Ensemble(
            members=[],
            forest=None,
            process=None,
            hazard=None,
            window_forests=[],
            neighborhoods=[],
            blend=USUAL_BLEND if n_trees else NETWORKS_ALONE,
            summary_scaling=self._summary_scaling,
            matcher=training_set.matcher,
            known=training_set.known if fold is None else None,
            target=self.labels.target,
            cap=training_set.cap,
        )
        if n_trees == 0:
            return empty

        if fold is not None:
            n_trees = math.ceil(n_trees / _FOLD_FOREST_DIVISOR)
        kept = sample.folds != fold
        encoded = self.labels.at(sample.rows)
        standardised = self._summary_scaling.apply(sample.summaries)
        forest, importance = Forest.grow(sample.summaries, encoded, kept, n_trees, training_set.seed)
        process = Process.fit(standardised, encoded, kept, importance)
        hazard = None
        if suits_hazard(training_set.fleet.failed):
            lasted, failed, shares_of_life = sample.outcomes.take(kept)
            steps = shares_of_life * training_set.fleet.lengths.mean()
            hazard = Hazard.fit(standardised[kept], lasted, failed, steps, training_set.scaler.life)

        window_forests = []
        positions, n_window_trees = self._window_forest_positions, math.ceil(n_trees / _WINDOW_FOREST_DIVISOR)
        for window, features in features_by_window.items():
            trees, _ = Forest.grow(features, encoded[positions], kept[positions], n_window_trees, training_set.seed)
            window_forests.append(WindowForest(window, trees))
        return replace(empty, forest=forest, process=process, hazard=hazard, window_forests=window_forests)

    def _put_together(
        self, others: list[Ensemble], members: list[Member], neighborhoods: list[Neighborhood | None]
    ) -> Trained:
        """Give each fold's other members their networks and neighbours, and run them on that fold."""
        training_set, sample = self.labels.training_set, self.sample
        scaled, candidate_rows = training_set.scaled, training_set.candidate_rows
        candidate_folds = sample.fold_of_unit[training_set.fleet.unit_of_row[candidate_rows]]
        kept_neighborhoods = [own for own in neighborhoods if own is not None]
        candidate_summaries = self._candidate_summaries if kept_neighborhoods else None
        out_of_fold = Outputs.filled(len(sample.rows), np.nan)

        def predict_fold(fold: int) -> np.ndarray:
            """Fill in the fold's outputs, and return its networks' errors at all the candidates."""
            own = replace(others[1 + fold], members=[member for member in members if member.held_out_fold == fold])
            errors = np.zeros(len(candidate_rows))
            if candidate_summaries is not None:
                errors = self.labels.at(candidate_rows) - own.run_networks(scaled, candidate_rows, candidate_summaries)
            of_other_folds = [one.with_errors(errors, kept=candidate_folds != fold) for one in kept_neighborhoods]
            held_out = sample.folds == fold
            outputs = replace(own, neighborhoods=of_other_folds).run(
                scaled, sample.rows[held_out], sample.summaries[held_out]
            )
            for whole, part in zip(out_of_fold, outputs, strict=True):
                whole[held_out] = part
            return errors

        errors = np.mean(in_threads(predict_fold, sample.trained_folds, parallel=not self._on_gpu), axis=0)
        whole = [one.with_errors(errors, kept=np.ones(len(errors), bool)) for one in kept_neighborhoods]
        return Trained(replace(others[0], members=members, neighborhoods=whole), out_of_fold)
