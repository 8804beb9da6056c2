"""A Gaussian process. It passes smoothly between the training units, where trees move in steps."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from rul_predictors.support.indexing import spread_evenly

_MAX_ROWS = 640  # Its cost grows with the cube of this.
_MAX_FEATURES = 96
_IMPORTANCE_POWER = 0.6  # Below 1, so that the weaker features still count.
_LENGTH_SCALE = 3  # In standard deviations of the features.
_NOISE = 0.002  # The variance of a label about the process, as a share of the process's own.


@dataclass(frozen=True)
class Process:
    """The mean of a Gaussian process whose kernel is exp(-distance), the roughest of Matérn's.

    Attributes:
        columns: The features that it reads. Shape (features,).
        factors: What each is multiplied by, so that the important ones count for more. Shape (features,).
        points: Training rows, after that. Shape (rows, features).
        weights: The weight of each point's kernel. Shape (rows,).
        mean: The prediction far from all the points.
    """

    columns: np.ndarray
    factors: np.ndarray
    points: np.ndarray
    weights: np.ndarray
    mean: float

    @classmethod
    def fit(cls, features: np.ndarray, labels: np.ndarray, kept: np.ndarray, importance: np.ndarray) -> Self:
        """Condition the process on evenly spaced rows.

        Args:
            features: Standardised. Shape (rows, all features).
            labels: The target. Shape (rows,).
            kept: Whether each row may be used. Shape (rows,).
            importance: Each feature's, from a forest that was grown on the same rows. Shape (all features,).

        Returns:
            The process.
        """
        columns = np.argsort(-importance, kind="stable")[:_MAX_FEATURES]
        shares = importance[columns] ** _IMPORTANCE_POWER + 1e-12
        factors = np.sqrt(shares / shares.sum()) / _LENGTH_SCALE

        rows = spread_evenly(np.flatnonzero(kept), _MAX_ROWS)
        points = np.ascontiguousarray(features[rows][:, columns] * factors)
        mean = float(labels[rows].mean())
        covariance = _kernel(points, points) + _NOISE * torch.eye(len(rows))
        deviations = torch.from_numpy(labels[rows, None] - mean)
        weights = torch.cholesky_solve(deviations, torch.linalg.cholesky(covariance))
        return cls(columns=columns, factors=factors, points=points, weights=weights[:, 0].numpy(), mean=mean)

    def predict(self, features: np.ndarray) -> np.ndarray:
        """Compute the process's mean.

        Args:
            features: Standardised. Shape (N, all features).

        Returns:
            The target. Shape (N,).
        """
        kernel = _kernel(features[:, self.columns] * self.factors, self.points)
        return self.mean + (kernel @ torch.from_numpy(self.weights)).numpy()


def _kernel(rows: np.ndarray, others: np.ndarray) -> Tensor:
    return torch.cdist(torch.from_numpy(rows), torch.from_numpy(others)).neg_().exp_()
