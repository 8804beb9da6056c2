"""A trained ensemble, and how its members' outputs become one remaining useful life (RUL)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from torch import nn

from rul_predictors.members.forest import Forest, tree_features
from rul_predictors.members.target import Target
from rul_predictors.members.training import predict
from rul_predictors.settings import InputSettings
from rul_predictors.signals.scaled import ScaledFleet
from rul_predictors.signals.windows import Inputs, cut_windows
from rul_predictors.support.indexing import chunks
from rul_predictors.support.runtime import in_threads

_ROWS_PER_JOB = 512


@dataclass(frozen=True)
class Member:
    """One trained network of an ensemble. The trees are kept apart, as one `Forest`.

    Attributes:
        network: The network.
        window: The length of the windows that it reads, in sampling steps.
        baseline: Whether it reads the unit's baseline.
        held_out_fold: The fold of training units that it never saw.
    """

    network: nn.Module
    window: int
    baseline: bool
    held_out_fold: int


@dataclass(frozen=True)
class Ensemble:
    """Networks and trees that predict together. The networks' mean and the trees' mean count equally.

    Attributes:
        members: The networks.
        forest: The trees, if there are any.
        input_settings: What the members read. Each has its own `baseline` in place of the one here.
        target: What they were trained to predict.
    """

    members: list[Member]
    forest: Forest | None
    input_settings: InputSettings
    target: Target

    def without_fold(self, fold: int, forest: Forest | None = None) -> Self:
        """Take the part of the ensemble that never saw one fold of the training units.

        Args:
            fold: The fold.
            forest: Trees that were grown without it, or None for the networks alone.

        Returns:
            An ensemble that can be tested on that fold.
        """
        members = [member for member in self.members if member.held_out_fold == fold]
        return replace(self, members=members, forest=forest)

    def predict(self, scaled: ScaledFleet, rows: np.ndarray, first_rows: np.ndarray | None = None) -> np.ndarray:
        """Predict the RUL at given rows.

        Args:
            scaled: The units, on the networks' device.
            rows: Shape (N,).
            first_rows: Reads each row's unit as if its log began at this row. Shape (N,).

        Returns:
            In sampling steps, not yet held between 0 and the cap. Shape (N,).
        """
        if first_rows is None:
            first_rows = scaled.first_rows_of(rows)

        def predict_chunk(chunk: slice) -> np.ndarray:
            return self._predict_chunk(scaled, rows[chunk], first_rows[chunk])

        on_cpu = scaled.device.type == "cpu"
        return np.concatenate(in_threads(predict_chunk, chunks(len(rows), _ROWS_PER_JOB), parallel=on_cpu))

    def _predict_chunk(self, scaled: ScaledFleet, rows: np.ndarray, first_rows: np.ndarray) -> np.ndarray:
        inputs_by_kind: dict[tuple[int, bool], Inputs] = {}  # Members of one kind read the same windows.
        network_outputs = []
        for member in self.members:
            kind = member.window, member.baseline
            if kind not in inputs_by_kind:
                settings = replace(self.input_settings, baseline=member.baseline)
                inputs_by_kind[kind] = cut_windows(scaled, rows, member.window, settings, first_rows=first_rows)
            network_outputs.append(predict(member.network, inputs_by_kind[kind]))
        output = np.mean(network_outputs, axis=0)

        if self.forest is not None:
            features = tree_features(scaled, rows, self.input_settings, first_rows)
            output = (output + self.forest.predict(features)) / 2
        return self.target.decode(output, scaled, rows)
